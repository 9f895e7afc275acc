name: never
target: ragunc.pipelines.baselines:never
