name: always
target: ragunc.pipelines.baselines:always
