# Contrastive Clustering (Li et al., 2021) on CIFAR-10, with images enlarged to 224 pixels.
n_clusters: 10
encoder: scratch
network: resnet34
image_size: 224
sobel: false
method: cc
retraining: none
tuning:
  cc: {epochs: 1000, batch_size: 256, instance_temperature: 0.5, cluster_temperature: 1, optimizer: adam, learning_rate: 0.0003, weight_decay: 0, decay: constant}
