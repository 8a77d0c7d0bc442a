"""The six label-distribution methods that the RDA paper compares with, one a file.

Their losses are sums over rows, which their default penalties assume. Gradients are exact, where
some of the authors' programs keep only the diagonal of softmax's Jacobian.
"""
