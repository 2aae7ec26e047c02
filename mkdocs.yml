site_name: rl4co_like
site_description: Fast, checked reinforcement learning for combinatorial optimization
site_dir: build/site
use_directory_urls: false # So that the site also opens from disk.
exclude_docs: /tools/
hooks: [docs/tools/hooks.py]
extra_css: [site.css]

theme:
  name: readthedocs
  highlightjs: false # It would load from another host. Pygments colours the code instead.
  navigation_depth: 3

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc:
      permalink: true
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Concepts: concepts.md
  - Coming from RL4CO: from-rl4co.md
  - Guides:
      - Training: training.md
      - Policies and decoding: policies.md
      - Layers: layers.md
      - Search at test time: search.md
      - Comparing runs: comparing.md
      - Solving files: solving.md
      - Adding a problem: new-problem.md
      - Structured states and actions: structured-actions.md
      - Transforms: transforms.md
      - Stored episodes: episodes.md
      - Metrics: metrics.md
      - TorchRL: torchrl.md
      - Gymnasium: gymnasium.md
      - GPU: gpu.md
      - Several devices and machines: distributed.md
  - Notebooks: # docs/tools/hooks.py makes these pages.
      - Quick start: repository/notebooks/quick_start.ipynb.md
      - Solving benchmark files: repository/notebooks/solving_files.ipynb.md
      - A new problem: repository/notebooks/new_problem.ipynb.md
      - A new policy and algorithm: repository/notebooks/new_method.ipynb.md
      - From an idea to a table: repository/notebooks/comparing_runs.ipynb.md
      - TorchRL and stored episodes: repository/notebooks/torchrl_and_episodes.ipynb.md
  - Problems:
      - Environments: envs.md
      - Gallery: gallery.md
      - Tours: problems/tours.md
      - Vehicle routing: problems/vehicle-routing.md
      - Scheduling: problems/scheduling.md
      - Graphs: problems/graphs.md
      - Packing: problems/packing.md
      - Improvement: problems/improvement.md
  - Methods:
      - Choosing a method: methods.md
      - REINFORCE, AM, POMO and A2C: methods/reinforce.md
      - PPO: methods/ppo.md
      - Pointer network: methods/ptrnet.md
      - Heterogeneous attention: methods/ham.md
      - MDAM: methods/mdam.md
      - MVMoE: methods/mvmoe.md
      - Sym-NCO: methods/symnco.md
      - PolyNet: methods/polynet.md
      - Reptile: methods/reptile.md
      - Self-labeling: methods/self-labeling.md
      - Imitating a solver: methods/imitation.md
      - MatNet: methods/matnet.md
      - Learning to dispatch: methods/l2d.md
      - Stepwise PPO: methods/stepwise-ppo.md
      - DeepACO: methods/deepaco.md
      - GFACS: methods/gfacs.md
      - GLOP: methods/glop.md
      - LEHD: methods/lehd.md
      - Learned improvement: methods/improve.md
      - NDS: methods/nds.md
      - DACT: methods/dact.md
      - N2S: methods/n2s.md
      - NeuOpt: methods/neuopt.md
  - Reference:
      - File formats: formats.md
      - Stored formats and limits: stored-formats.md
      - Classical searches: solvers.md
      - Performance: performance.md
      - Architecture: architecture.md
      - Compatibility: compatibility.md
      - Changelog: repository/CHANGELOG.md
      - Contributing: repository/CONTRIBUTING.md
  - API:
      - Overview: reference/index.md
      - Envs: reference/envs.md
      - Models: reference/models.md
      - Data: reference/data.md
      - Solving: reference/solving.md
