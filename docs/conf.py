# scikit-learn adds a request method for each of these, with links into its own manual.
METHODS = ("fit", "score", "predict", "predict_proba", "decision_function")

project = "mixinfer"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
html_show_copyright = False
# Wide enough for a line of code.
html_theme_options = {"page_width": "1260px", "body_max_width": "none", "code_font_size": "0.8em"}
exclude_patterns = ["_build"]
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_custom_sections = [("Attributes", "params_style")]  # a plain list, since many classes share these names
autodoc_default_options = {"exclude-members": ", ".join(f"set_{each}_request" for each in METHODS)}

# What the package's layers call on each other, by folder or module. It is no part of the API.
INTERNAL = {
    "models": "fingerprints has_signal no_events prepare rate_model record scales stated_counts totals views "
    "with_fixed_bins",
    "analysis.events": "before_selection part_of sample sides stand_in weight_columns weights",
    "analysis.result": "doubted search",
    "analysis.scorer": "fit to_dict train write",
    "reporting": "adding",
    "results.influence": "rows",
    "results.scan": "columns gathered margins positions uses_cls",
    "results.yields": "hiding",
    "samples": "in_columns mapped of_rows simplest with_sides",
    "studies": "expected_data of",
}


def is_internal(member):
    """Whether a method or property is left out of the reference. Users only build priors, so all of theirs are."""
    function = getattr(member, "fget", None) or getattr(member, "func", member)
    module = getattr(function, "__module__", None) or ""
    owner, _, name = getattr(function, "__qualname__", "").rpartition(".")
    listed = any(module.startswith(f"mixinfer.{part}") and name in names.split() for part, names in INTERNAL.items())
    return bool(owner) and (listed or module.startswith("mixinfer.priors"))


def with_colons_as(old, new):
    """Napoleon takes the words before a colon in a property's first line for its type, so it must not see one."""

    def replace(app, what, name, member, options, lines):
        if what in ("property", "attribute") and lines:
            lines[0] = lines[0].replace(old, new)

    return replace


def setup(app):
    app.connect("autodoc-process-docstring", with_colons_as(": ", "\0"), priority=400)  # Napoleon's is 500
    app.connect("autodoc-process-docstring", with_colons_as("\0", ": "), priority=600)
    app.connect("autodoc-skip-member", lambda app, what, name, member, skip, options: is_internal(member) or None)
