# An nn.Module and autograd.
name: module
