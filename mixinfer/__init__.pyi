from .samples import Sample as Sample
