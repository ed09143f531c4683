# Gradients derived by hand.
name: manual
engine: compiled  # `tensor` is the readable form.
