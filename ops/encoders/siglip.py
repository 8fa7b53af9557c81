"""Where SigLIP 2 (Tschannen et al., 2025; Apache 2.0) comes from. One file holds both halves."""

SIGLIP = "vit_base_patch16_siglip_224.v2_webli"
SIGLIP_REPOSITORY = "timm/ViT-B-16-SigLIP2"
SIGLIP_WEIGHTS = "open_clip_model.safetensors"
