# Threads in this process.
name: local
