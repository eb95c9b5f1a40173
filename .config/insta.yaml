behavior:
  # Leave .snap.new files in CI too, where they can be downloaded and reviewed.
  update: new
