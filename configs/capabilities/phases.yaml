# One row for each phase whose work a grant may emit.
tools:
  - name: phase_emit:research
    capabilities: []
  - name: phase_emit:plan
    capabilities: []
  - name: phase_emit:implement
    capabilities: []
  - name: phase_emit:verify
    capabilities: []
