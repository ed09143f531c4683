name: ray
address: null  # An existing cluster; null starts a local Ray and stops it afterwards.
