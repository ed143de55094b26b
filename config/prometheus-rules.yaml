groups:
  - name: topicspot
    rules:
      - alert: TopicspotDown
        expr: up{job="topicspot"} == 0
        for: 1m
        annotations: {summary: No calls are being screened.}
      - alert: TopicspotStoreFailing
        expr: topicspot_store_up == 0
        for: 1m
        annotations: {summary: Events go out live but are not reaching the disk.}
      - alert: TopicspotCallsUnscreened
        expr: increase(topicspot_calls_total{event="unscreened"}[10m]) > 0
        annotations: {summary: Calls went unscreened.}
      - alert: TopicspotWorkerDied
        expr: increase(topicspot_replaced_workers_total[10m]) > 0
        annotations: {summary: A worker died and was replaced; the log may say why.}
      - alert: TopicspotNearlyFull
        expr: topicspot_load_ratio > 0.7 or topicspot_lag_seconds > 1
        for: 5m
        annotations: {summary: New calls will soon be refused; add cores or a machine.}
      - alert: TopicspotSinkBehind
        expr: topicspot_sink_backlog > 20
        for: 10m
        annotations: {summary: A webhook is not taking its events.}
      - alert: TopicspotReloadRefused
        expr: increase(topicspot_reloads_total{outcome="refused"}[10m]) > 0
        annotations: {summary: The configuration on disk is wrong; a restart would fail.}
