# SimCLR (Chen et al., 2020) on CIFAR-10 as SCAN's authors ran it, followed by k-means.
n_clusters: 10
encoder: simclr
network: resnet18
image_size: null
sobel: false
method: kmeans
retraining: none
tuning:
  simclr: {epochs: 500, batch_size: 512, temperature: 0.1, optimizer: sgd, learning_rate: 0.4, weight_decay: 0.0001}
