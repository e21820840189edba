# Prometheus alert rules for Surecall. docs/how-to/monitoring.md explains the metrics.
groups:
  - name: surecall
    rules:
      - alert: SurecallWorkersMissing
        expr: absent(surecall_turns_total)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Surecall worker is being scraped.
          description: Check that a worker runs, and its SURECALL_METRICS_PORT and SURECALL_METRICS_HOST.

      - alert: SurecallWriteUnresolved
        expr: max by (agent) (surecall_unknown_write_age_seconds) > 900
        labels: {severity: critical}
        annotations:
          summary: A write of {{ $labels.agent }} has been unknown for over 15 minutes.
          description: It blocks its resource. Run `surecall ledger list`, ask the provider, and resolve it.

      - alert: SurecallCompensationFailed
        expr: max by (agent) (surecall_incidents{kind="compensation_failed"}) > 0
        labels: {severity: critical}
        annotations:
          summary: A write of {{ $labels.agent }} could not be undone.
          description: Find it with `surecall ledger list`, undo it by hand, and acknowledge it.

      - alert: SurecallWriteIncident
        expr: max by (agent, kind) (surecall_incidents{kind!="compensation_failed"}) > 0
        labels: {severity: critical}
        annotations:
          summary: A write of {{ $labels.agent }} has the incident {{ $labels.kind }}.
          description: Find it with `surecall ledger list`, put it right, and acknowledge it.

      - alert: SurecallEventsUndelivered
        expr: max by (agent) (surecall_undelivered_event_age_seconds) > 900
        labels: {severity: warning}
        annotations:
          summary: An event of {{ $labels.agent }} has waited over 15 minutes for on_event.
          description: Nothing is lost. `surecall events list` says why delivery fails.

      - alert: SurecallApprovalWaiting
        expr: max by (agent) (surecall_waiting_approval_age_seconds) > 86400
        labels: {severity: warning}
        annotations:
          summary: A write of {{ $labels.agent }} has awaited approval for over a day.
          description: Find it with `surecall ledger list --state awaiting_approval`, and ask its approvers.

      - alert: SurecallWritePending
        expr: max by (agent) (surecall_pending_write_age_seconds) > 604800
        labels: {severity: warning}
        annotations:
          summary: A write of {{ $labels.agent }} has been pending for over a week.
          description: Find it with `surecall ledger list --state pending`, and check the provider's webhook.

      - alert: SurecallWriteReversed
        expr: max by (agent) (increase(surecall_reversals_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A write of {{ $labels.agent }} has come back after it had succeeded.
          description: Its user has been told. Find it with `surecall ledger list --state reversed`.

      - alert: SurecallLimitRefusing
        expr: sum by (agent, tool) (increase(surecall_limit_refusals_total[15m])) >= 20
        labels: {severity: warning}
        annotations:
          summary: Limits have refused {{ $labels.tool }} 20 times in 15 minutes.
          description: Run `surecall limits` to see which total is full, and whose it is.

      - alert: SurecallWritesPaused
        expr: max(surecall_controls{mode="pause"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Writes have been paused for 15 minutes.
          description: Run `surecall controls` to see who paused what, and why.

      - alert: SurecallFalseClaimOfSuccess
        expr: sum by (agent) (increase(surecall_answer_flags_total{kind="false_success"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: An answer of {{ $labels.agent }} claimed a write that the ledger does not show.
          description: The audit trail's `turn` events hold the flags.

      - alert: SurecallModelRefusesTheAccount
        expr: |
          sum by (agent, code) (increase(surecall_model_failures_total{
            code=~"bad_api_key|permission_denied|no_credit|no_quota|daily_quota|restricted_account|unknown_model"
          }[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Gemini refuses {{ $labels.agent }} with {{ $labels.code }}.
          description: Retries will not help. Check the key, billing, quota and SURECALL_MODEL.

      - alert: SurecallTurnsFailing
        expr: |
          sum by (agent) (increase(surecall_turns_total{status=~"stopped|needs_clarification"}[15m]))
            / (sum by (agent) (increase(surecall_turns_total[15m])) >= 20) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 10% of the turns of {{ $labels.agent }} end without an answer.
          description: Look at the model failures and the budgets.

      - alert: SurecallToolFailing
        expr: |
          sum by (agent, tool) (increase(surecall_calls_total{outcome=~"TOOL_FAILED|OUTCOME_UNKNOWN"}[15m]))
            / (sum by (agent, tool) (increase(surecall_calls_total[15m])) >= 20) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of the calls to {{ $labels.tool }} fail.
          description: The audit trail's `attempt_failed` and `call` events hold the causes.

      - alert: SurecallToolTimingOut
        expr: |
          sum by (agent, tool) (increase(surecall_tool_timeouts_total[15m]))
            / (sum by (agent, tool) (increase(surecall_calls_total[15m])) >= 20) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.tool }} has over 5 timeouts in 100 calls.'
          description: Check the service behind it, and its `timeout`.

      - alert: SurecallArgumentsInvalid
        expr: |
          sum by (agent, tool, version) (increase(surecall_first_pass_calls_total{valid="false"}[1h]))
            / (sum by (agent, tool, version) (increase(surecall_first_pass_calls_total[1h])) >= 20) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 10% of first calls to {{ $labels.tool }} break its schema.
          description: Compare with its earlier versions, and run `surecall check`.

      - alert: SurecallDecisionsByOtherUsers
        expr: sum by (agent) (increase(surecall_refusals_total{reason="wrong_user"}[15m])) >= 5
        labels: {severity: warning}
        annotations:
          summary: Users of {{ $labels.agent }} are deciding on cards that are not theirs.
          description: All were refused. The audit trail's `refusal` events name the senders.
