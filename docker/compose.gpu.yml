# CUDA torch in the image, and the host's NVIDIA GPUs for the sites:
#   docker compose -f docker-compose.yml -f docker/compose.gpu.yml up --build
x-gpu: &gpu
  deploy:
    resources:
      reservations:
        devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

services:
  provision:
    build:
      args: {TORCH_INDEX: "https://download.pytorch.org/whl/cu130"}
  site-1: *gpu
  site-2: *gpu
  site-3: *gpu
