# SeLa (Asano et al., 2020) on CIFAR-10, followed by k-means. Unlike the paper: ResNet-18 at 32
# pixels in place of AlexNet at 224, a cosine decay, and every head is relabelled each time.
n_clusters: 10
encoder: sela
network: resnet18
image_size: null
sobel: false
method: kmeans
retraining: none
tuning:
  sela: {epochs: 400, batch_size: 128, heads: 10, clusters: 128, sharpness: 10, tolerance: 0.01, relabellings: 400, spacing: 1, optimizer: sgd, learning_rate: 0.03, weight_decay: 0.0005}
