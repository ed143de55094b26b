# Check this file with `topicspot check -c FILE`. docs/configuration.md lists every key.

# model: topics.model           # from `topicspot train`; the bundled topics if left out

sources:                        # see docs/sources
  - {type: audiosocket, listen: "127.0.0.1:9092"}
  # - {type: rtp, listen: "127.0.0.1:40000"}
  # - {type: websocket, listen: "127.0.0.1:9093"}
  # - {type: siprec, listen: "127.0.0.1:5070"}
  # - {type: folder, path: /var/spool/asterisk/voicemail}

publish:
  bind: tcp://127.0.0.1:5556
  replay: tcp://127.0.0.1:5557

http:
  listen: 127.0.0.1:9464        # the console, /metrics and /healthz

topics:                         # a topic that is not listed keeps the model's own threshold
  fraud: {false_alarms_per_hour: 1}
  complaint: {threshold: 0.8, for: 2s}
  appointment: {enabled: false}
