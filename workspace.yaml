load_from:
  - python_module: covey.pipelines.definitions
