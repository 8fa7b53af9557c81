# SPICE (Niu et al., 2022) on CIFAR-10. Unlike the paper: SimCLR in place of MoCo v2, and FixMatch
# continues from that network for 200 passes, where the paper trains a new one for 2^20 steps.
n_clusters: 10
encoder: simclr
network: resnet18
image_size: null
sobel: false
method: spice
train_on: pixels
retraining: fixmatch
tuning:
  simclr: {epochs: 500, batch_size: 512, temperature: 0.1, optimizer: sgd, learning_rate: 0.4, weight_decay: 0.0001}
  # An epoch here is one round. The paper's 30 epochs have 12 rounds each.
  spice: {epochs: 360, heads: 10, round_size: 5000, passes: 8, overlap: true, batch_size: 128, optimizer: adam, learning_rate: 0.005, weight_decay: 0, decay: constant}
  fixmatch: {epochs: 200, batch_size: 448, threshold: 0.95}
