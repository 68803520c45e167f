project:
  type: website
  output-dir: _docs
  render: ["*.ipynb", "*/*.ipynb"]
  resources: [katex/]

format:
  html:
    theme: default
    css: site/styles.css
    include-after-body: site/fit.html
    toc: true
    lang: en-GB
    html-math-method: {method: katex, url: /katex/}
    format-links: false
    grid: {sidebar-width: 270px, body-width: 880px, margin-width: 190px}

website:
  title: pbgd_lit
  search: true
  page-navigation: true
  sidebar:
    style: floating
    collapse-level: 1

# .ci/build_site.py writes the sidebar, in the order of .ci/site_layout.py.
metadata-files: [sidebar.yml]
