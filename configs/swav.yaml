# SwAV (Caron et al., 2020), followed by k-means. The paper has no CIFAR-10 setting. This is its
# ImageNet one for batches of 256, with fewer prototypes and crops, and AdamW in place of LARS.
n_clusters: 10
encoder: swav
network: resnet18
image_size: null
sobel: false
method: kmeans
retraining: none
tuning:
  swav: {epochs: 200, batch_size: 256, prototypes: 100, small_crops: 4, queue: 3840, temperature: 0.1, epsilon: 0.05}
