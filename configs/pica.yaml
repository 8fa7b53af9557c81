# PICA (Huang et al., 2020): the authors' CIFAR-20 setting with 10 clusters. Unlike the paper,
# both heads learn from every batch, where it gives them a pass each.
n_clusters: 10
encoder: scratch
network: resnet34
image_size: null
sobel: true
method: pica
retraining: none
tuning:
  pica: {epochs: 200, batch_size: 256, auxiliary_clusters: 70, repeats: 3, optimizer: adam, learning_rate: 0.0001, weight_decay: 0, decay: constant}
