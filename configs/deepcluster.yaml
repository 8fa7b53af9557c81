# DeepCluster (Caron et al., 2018), followed by k-means. The paper has no CIFAR-10 setting. This
# is its ImageNet one, with ResNet-18 in place of AlexNet and ten clusters for each class.
n_clusters: 10
encoder: deepcluster
network: resnet18
image_size: null
sobel: true
method: kmeans
retraining: none
tuning:
  deepcluster: {epochs: 200, batch_size: 256, clusters: 100, whitened: 256, optimizer: sgd, learning_rate: 0.05, weight_decay: 0.00001, decay: constant}
