# DEC (Xie et al., 2016). The paper has no CIFAR-10 setting. This is its MNIST one, behind a small
# convolutional network, and with AdamW for the autoencoder, whose error is a mean here.
n_clusters: 10
encoder: scratch
network: small-cnn
image_size: null
sobel: false
method: dec
retraining: none
tuning:
  autoencoder: {epochs: 500, batch_size: 256, widths: [500, 500, 2000], code_size: 10, layerwise: true}
  dec: {epochs: 200, batch_size: 256, tolerance: 0.001, optimizer: sgd, learning_rate: 0.01, weight_decay: 0, decay: constant}
