_target_: hydra_plugins.ragunc_sweeper.RaguncSweeper
params: {}
