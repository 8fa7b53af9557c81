# SCAN (Van Gansbeke et al., 2020) on CIFAR-10: SimCLR, the SCAN step, then self-labelling.
# Unlike the paper: 10 neighbors in covey's space, and a head that starts from cached vectors.
n_clusters: 10
encoder: simclr
network: resnet18
image_size: null
sobel: false
method: scan
sizes: equal
train_on: pixels
retraining: self-labelling
tuning:
  simclr: {epochs: 500, batch_size: 512, temperature: 0.1, optimizer: sgd, learning_rate: 0.4, weight_decay: 0.0001}
  scan: {epochs: 50, batch_size: 128, optimizer: adam, learning_rate: 0.0001, weight_decay: 0.0001, decay: constant}
  self-labelling: {epochs: 200, batch_size: 1000, threshold: 0.99, optimizer: adam, learning_rate: 0.0001, weight_decay: 0.0001, decay: constant}
