# DCCM (Wu et al., 2019) on CIFAR-10. Unlike the paper, each batch sets its own targets. The paper
# takes 20 steps on an image in each of 200 epochs, which makes 4,000 passes.
n_clusters: 10
encoder: scratch
network: small-cnn
image_size: null
sobel: false
method: dccm
retraining: none
tuning:
  dccm: {epochs: 4000, batch_size: 32, graph_threshold: 0.95, label_threshold: 0.9, critic_width: 512, optimizer: rmsprop, learning_rate: 0.0001, weight_decay: 0, decay: constant}
