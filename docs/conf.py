# scikit-learn adds a request method for each of these, with links into its own manual.
METHODS = ("fit", "score", "predict", "predict_proba", "decision_function")

project = "mixinfer"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
exclude_patterns = ["_build"]
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_custom_sections = [("Attributes", "params_style")]  # a plain list, since many classes share these names
autodoc_default_options = {"exclude-members": ", ".join(f"set_{each}_request" for each in METHODS)}
