# Each alert is inactive at minute 9, while the service is healthy, and fires at minute 20.
rule_files: [alerts.yml]

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="steelyard", instance="a"}', values: 1x10 0x10}
    alert_rule_test:
      - {alertname: SteelyardFrontDown, eval_time: 9m}
      - alertname: SteelyardFrontDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: page, job: steelyard, instance: a}
            exp_annotations: {summary: "An API server cannot be scraped."}

  - interval: 1m
    input_series:
      - {series: 'steelyard_store_up{instance="a"}', values: 1x10 0x10}
      - {series: 'steelyard_store_up{instance="b"}', values: 1x21}
    alert_rule_test:
      - {alertname: SteelyardStoreDown, eval_time: 9m}
      - alertname: SteelyardStoreDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "An API server cannot reach the store."}

  - interval: 1m
    input_series:
      - {series: 'steelyard_calls_total{reason="RESOURCE_EXHAUSTED"}', values: 0x17 1x3}
      - {series: 'steelyard_calls_total{reason="RATE_LIMITED"}', values: 0+1x21}
    alert_rule_test:
      - {alertname: SteelyardStoreFull, eval_time: 9m}
      - alertname: SteelyardStoreFull
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "Writes are rejected: the store is full, or a session is at a limit."}

  - interval: 1m
    input_series:
      - {series: 'steelyard_calls_total{reason="QUOTA_EXCEEDED"}', values: 0x17 1x3}
    alert_rule_test:
      - alertname: SteelyardStoreFull
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "Writes are rejected: the store is full, or a session is at a limit."}

  - interval: 1m
    input_series:
      - {series: 'steelyard_workers{role="heavy"}', values: 1x10 0x10}
      - {series: 'steelyard_workers{role="questions"}', values: 2x21}
    alert_rule_test:
      - {alertname: SteelyardNoWorker, eval_time: 9m}
      - alertname: SteelyardNoWorker
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: page, role: heavy}
            exp_annotations: {summary: "No worker is alive for this role."}

  - interval: 1m
    input_series:
      - {series: 'steelyard_oldest_due_job_seconds{queue="questions"}', values: 1x10 30x10}
      - {series: 'steelyard_oldest_due_job_seconds{queue="heavy"}', values: 600x21}
    alert_rule_test:
      - {alertname: SteelyardJobsWaiting, eval_time: 9m}
      - alertname: SteelyardJobsWaiting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: ticket, queue: questions}
            exp_annotations: {summary: "Jobs wait too long. Add workers."}

  - interval: 1m
    input_series:
      - {series: 'steelyard_jobs_total{kind="ask", outcome="failed"}', values: 0x10 1x10}
      - {series: 'steelyard_jobs_total{kind="ask", outcome="done"}', values: 0+9x21}
    alert_rule_test:
      - {alertname: SteelyardJobsFailing, eval_time: 9m}
      - alertname: SteelyardJobsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: ticket, kind: ask}
            exp_annotations: {summary: "A job failed on every attempt. The workers' log has the cause."}

  - interval: 1m
    input_series:
      - {series: 'steelyard_calls_total{method="GetMenu", reason="INTERNAL"}', values: 0x10 1x10}
      - {series: 'steelyard_calls_total{method="GetMenu", reason="NOT_FOUND"}', values: 0+9x21}
    alert_rule_test:
      - {alertname: SteelyardCallsFailing, eval_time: 9m}
      - alertname: SteelyardCallsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: ticket, method: GetMenu}
            exp_annotations: {summary: "A call failed inside the service. The API server's log has the cause."}

  - interval: 1m
    input_series:
      - {series: 'steelyard_gpu_fallbacks_total', values: 0x10 1x10}
    alert_rule_test:
      - {alertname: SteelyardGpuOutOfMemory, eval_time: 9m}
      - alertname: SteelyardGpuOutOfMemory
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "A job did not fit on a GPU, and ran on the CPU."}

  - interval: 1m
    input_series:
      - {series: 'steelyard_evaluations_total{outcome="failed"}', values: 0+1x10 20+10x10}
      - {series: 'steelyard_evaluations_total{outcome="succeeded"}', values: 0+2x21}
    alert_rule_test:
      - {alertname: SteelyardSimulatorsFailing, eval_time: 9m}
      - alertname: SteelyardSimulatorsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "Most results from simulators are failures."}
