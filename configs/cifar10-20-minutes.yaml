# SimCLR, SCAN and SPICE's retraining, cut down to aim at 20 minutes on one H100.
n_clusters: 10
encoder: simclr
network: resnet18
image_size: null
sobel: false
method: scan
sizes: equal
train_on: pixels
retraining: fixmatch
tuning:
  simclr: {epochs: 350, batch_size: 512, temperature: 0.2}
  scan: {epochs: 30, batch_size: 512, learning_rate: 0.0004}
  fixmatch: {epochs: 60, batch_size: 512}
