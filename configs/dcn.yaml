# DCN (Yang et al., 2017). The paper has no CIFAR-10 setting. This is its MNIST one, behind a small
# convolutional network, with untied weights, and with AdamW for the autoencoder.
n_clusters: 10
encoder: scratch
network: small-cnn
image_size: null
sobel: false
method: dcn
retraining: none
tuning:
  autoencoder: {epochs: 500, batch_size: 256, widths: [500, 500, 2000], code_size: 10, layerwise: true}
  dcn: {epochs: 50, batch_size: 256, clustering_weight: 1, optimizer: sgd, learning_rate: 0.0001, weight_decay: 0, decay: constant}
