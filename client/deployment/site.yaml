# This site's own settings. The server can neither read nor change them.
# Paths are relative to this file.

data: null            # the site's table, arrays, or folder of images
test: null            # its own test set; without one, a share of the data is held out
holdout: 0.2

# The trained weights, the number of rows and the mean loss always leave the site.
share:
  scores: true        # overall scores on the held-out data
  class_counts: false # the number of rows in each class, for head, medium and tail in the report
  disclosures: []     # what a method may send besides; docs/privacy.md says what each reveals:
                      # effective-class-sizes (fedyoyo), class-feature-sums (pooled_statistics)

allow_code: []        # models and strategies named module:name or timm:NAME that may be loaded here
device: cpu           # auto takes a CUDA GPU if there is one
threads: null         # torch's threads; without a number, one for each core
