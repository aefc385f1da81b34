# Every API server reports the same queues and workers, so those series are combined with max.
groups:
  - name: steelyard
    rules:
      - alert: SteelyardFrontDown
        expr: up{job="steelyard"} == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "An API server cannot be scraped."}

      - alert: SteelyardStoreDown
        expr: min(steelyard_store_up) == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "An API server cannot reach the store."}

      - alert: SteelyardStoreFull
        expr: sum(increase(steelyard_calls_total{reason=~"RESOURCE_EXHAUSTED|QUOTA_EXCEEDED"}[5m])) > 0
        labels: {severity: page}
        annotations: {summary: "Writes are rejected: the store is full, or a session is at a limit."}

      - alert: SteelyardNoWorker
        expr: max by (role) (steelyard_workers) == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "No worker is alive for this role."}

      - alert: SteelyardJobsWaiting
        expr: >-
          max by (queue) (steelyard_oldest_due_job_seconds{queue="questions"}) > 10
          or max by (queue) (steelyard_oldest_due_job_seconds{queue=~"heavy.*"}) > 900
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "Jobs wait too long. Add workers."}

      - alert: SteelyardJobsFailing
        expr: max by (kind) (increase(steelyard_jobs_total{outcome="failed"}[15m])) > 0
        labels: {severity: ticket}
        annotations: {summary: "A job failed on every attempt. The workers' log has the cause."}

      - alert: SteelyardCallsFailing
        expr: sum by (method) (increase(steelyard_calls_total{reason="INTERNAL"}[15m])) > 0
        labels: {severity: ticket}
        annotations: {summary: "A call failed inside the service. The API server's log has the cause."}

      - alert: SteelyardGpuOutOfMemory
        expr: max(increase(steelyard_gpu_fallbacks_total[1h])) > 0
        labels: {severity: ticket}
        annotations: {summary: "A job did not fit on a GPU, and ran on the CPU."}

      - alert: SteelyardSimulatorsFailing
        expr: >-
          sum(increase(steelyard_evaluations_total{outcome="failed"}[1h]))
          > sum(increase(steelyard_evaluations_total{outcome="succeeded"}[1h])) + 5
        labels: {severity: ticket}
        annotations: {summary: "Most results from simulators are failures."}
