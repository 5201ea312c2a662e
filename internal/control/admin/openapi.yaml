openapi: 3.0.3
info:
  title: egress-pep admin API
  version: "1"
  description: |
    Create and end Missions, answer approvals, and watch decisions.

    Every operation but the two health checks needs an admin token. `x-role` is the least role that may call it:
    an approver may do all that a viewer may, and an admin all that an approver may. The token's name is the actor on
    record.

    An unknown, repeated or empty query parameter is refused, and so is an unknown or repeated JSON member. Later
    versions may add members to responses. An agent may have written any text in them, so show it as text.
security:
  - adminToken: []
paths:
  /healthz:
    get:
      operationId: getHealth
      tags: [Gateway]
      summary: Say that the process runs
      security: []
      responses:
        '200':
          description: It runs.
          content:
            text/plain:
              schema: {type: string}
  /readyz:
    get:
      operationId: getReadiness
      tags: [Gateway]
      summary: Say whether the gateway can decide requests
      security: []
      responses:
        '200':
          description: It can.
          content:
            text/plain:
              schema: {type: string}
        '503':
          description: It holds no lease on its store, or its keys are lost.
          content:
            text/plain:
              schema: {type: string}
  /metrics:
    get:
      operationId: getMetrics
      tags: [Gateway]
      summary: Read the Prometheus metrics
      x-role: viewer
      responses:
        '200':
          description: The text exposition format.
          content:
            text/plain:
              schema: {type: string}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '403': {$ref: '#/components/responses/RoleInsufficient'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/whoami:
    get:
      operationId: whoAmI
      tags: [Gateway]
      summary: Read the caller's name and role
      x-role: viewer
      x-launcher: true
      responses:
        '200':
          description: The caller.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Caller'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/status:
    get:
      operationId: getStatus
      tags: [Gateway]
      summary: Count Missions, waiting approvals and gateways
      x-role: viewer
      responses:
        '200':
          description: The counts.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Status'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '403': {$ref: '#/components/responses/RoleInsufficient'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/scope:
    get:
      operationId: getScope
      tags: [Gateway]
      summary: Read the enforcement scope statement
      x-role: viewer
      responses:
        '200':
          description: The statement for the config in force.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Scope'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '403': {$ref: '#/components/responses/RoleInsufficient'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/ca:
    get:
      operationId: getCA
      tags: [Gateway]
      summary: Read the CA certificate that sandboxes must trust
      x-role: viewer
      x-launcher: true
      responses:
        '200':
          description: The certificate.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/CA'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/openapi.yaml:
    get:
      operationId: getOpenAPI
      tags: [Gateway]
      summary: Read this file
      x-role: viewer
      x-launcher: true
      responses:
        '200':
          description: This file.
          content:
            application/yaml:
              schema: {type: object}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/missions:
    get:
      operationId: listMissions
      tags: [Missions]
      summary: List Missions
      x-role: viewer
      x-launcher: true
      parameters:
        - name: state
          in: query
          description: Only those in one of these states.
          explode: false
          schema: {type: array, items: {$ref: '#/components/schemas/State'}}
        - name: parent
          in: query
          description: Only the children of this Mission.
          schema: {type: string}
        - name: family
          in: query
          description: Only this Mission with its descendants and successors. Give a listed `family`.
          schema: {type: string}
        - name: root
          in: query
          description: Only those without a parent, or with one.
          schema: {type: boolean}
        - name: tainted
          in: query
          description: Only the tainted, or the untainted.
          schema: {type: boolean}
        - name: subject
          in: query
          description: Only those for this subject.
          schema: {type: string}
        - name: labels
          in: query
          description: Only those with all of these labels, each as KEY=VALUE.
          explode: false
          schema: {type: array, items: {type: string}}
        - name: text
          in: query
          description: Only those whose id or goal has this text, in any letter case.
          schema: {type: string}
        - $ref: '#/components/parameters/after'
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/order'
      responses:
        '200':
          description: A page.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/MissionPage'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '404': {$ref: '#/components/responses/NotFound'}
        '503': {$ref: '#/components/responses/Unavailable'}
    post:
      operationId: createMission
      tags: [Missions]
      summary: Approve a Mission
      description: |
        Its token works on every gateway once this returns.
      x-role: admin
      x-launcher: true
      parameters:
        - $ref: '#/components/parameters/idempotencyKey'
        - name: parent
          in: query
          description: Make it a child of this Mission.
          schema: {type: string}
        - name: source
          in: query
          description: Bind connections and DNS queries from this IP address to it.
          schema: {type: string}
        - name: ca_path
          in: query
          description: Where you will write `ca_bundle` in the sandbox. With it, `env` also has the CA variables and the placeholders for keys.
          schema: {type: string}
        - $ref: '#/components/parameters/fileName'
      requestBody: {$ref: '#/components/requestBodies/MissionFile'}
      responses:
        '201':
          description: The Mission, with its token.
          headers:
            Location: {$ref: '#/components/headers/Location'}
            Idempotent-Replayed: {$ref: '#/components/headers/Replayed'}
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Attachment'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '403': {$ref: '#/components/responses/RoleInsufficient'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '415': {$ref: '#/components/responses/UnsupportedMediaType'}
        '422': {$ref: '#/components/responses/Refused'}
        '500': {$ref: '#/components/responses/Unrecorded'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/missions/{id}:
    get:
      operationId: getMission
      tags: [Missions]
      summary: Read a Mission, what it allows and what it has used
      x-role: viewer
      x-launcher: true
      parameters:
        - $ref: '#/components/parameters/id'
      responses:
        '200':
          description: The Mission.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/MissionView'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '404': {$ref: '#/components/responses/NotFound'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/missions/{id}/replace:
    post:
      operationId: replaceMission
      tags: [Missions]
      summary: Approve a successor
      description: |
        It takes over the Mission's token, source and taint. The old one's streams, approvals and children end.
      x-role: admin
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/idempotencyKey'
        - $ref: '#/components/parameters/fileName'
      requestBody: {$ref: '#/components/requestBodies/MissionFile'}
      responses:
        '201':
          description: The successor.
          headers:
            Location: {$ref: '#/components/headers/Location'}
            Idempotent-Replayed: {$ref: '#/components/headers/Replayed'}
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Successor'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '403': {$ref: '#/components/responses/RoleInsufficient'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '415': {$ref: '#/components/responses/UnsupportedMediaType'}
        '422': {$ref: '#/components/responses/Refused'}
        '500': {$ref: '#/components/responses/Unrecorded'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/missions/{id}/suspend:
    post:
      operationId: suspendMission
      tags: [Missions]
      summary: Cut a Mission's traffic until it is resumed
      description: |
        Returns once no gateway passes another byte for it or its descendants. It runs to its end if the caller hangs up.
      x-role: admin
      x-launcher: true
      parameters:
        - $ref: '#/components/parameters/id'
      responses:
        '200':
          description: The Mission as it now stands.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Mission'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '403': {$ref: '#/components/responses/RoleInsufficient'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '500': {$ref: '#/components/responses/Unrecorded'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/missions/{id}/resume:
    post:
      operationId: resumeMission
      tags: [Missions]
      summary: Admit a suspended Mission again
      x-role: admin
      parameters:
        - $ref: '#/components/parameters/id'
      responses:
        '200':
          description: The Mission as it now stands.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Mission'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '403': {$ref: '#/components/responses/RoleInsufficient'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '422': {$ref: '#/components/responses/Refused'}
        '500': {$ref: '#/components/responses/Unrecorded'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/missions/{id}/revoke:
    post:
      operationId: revokeMission
      tags: [Missions]
      summary: End a Mission and its descendants
      description: |
        Returns once no gateway passes another byte for it or its descendants. It runs to its end if the caller hangs up.
        A repeat succeeds. The id of a replaced Mission reaches its successor.
      x-role: admin
      x-launcher: true
      parameters:
        - $ref: '#/components/parameters/id'
      responses:
        '200':
          description: The Mission as it now stands.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Mission'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '403': {$ref: '#/components/responses/RoleInsufficient'}
        '404': {$ref: '#/components/responses/NotFound'}
        '500': {$ref: '#/components/responses/Unrecorded'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/missions/{id}/complete:
    post:
      operationId: completeMission
      tags: [Missions]
      summary: End a Mission whose work is done
      description: |
        Returns once no gateway passes another byte for it or its descendants. It runs to its end if the caller hangs up.
      x-role: admin
      x-launcher: true
      parameters:
        - $ref: '#/components/parameters/id'
      responses:
        '200':
          description: The Mission as it now stands.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Mission'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '403': {$ref: '#/components/responses/RoleInsufficient'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '500': {$ref: '#/components/responses/Unrecorded'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/missions/{id}/heartbeat:
    post:
      operationId: heartbeat
      tags: [Missions]
      summary: Say that a Mission's sandbox is still there
      description: |
        A Mission with `heartbeat_seconds` is revoked when that long passes without this call.
      x-role: admin
      x-launcher: true
      parameters:
        - $ref: '#/components/parameters/id'
      responses:
        '200':
          description: The Mission as it now stands.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Mission'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '403': {$ref: '#/components/responses/RoleInsufficient'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '500': {$ref: '#/components/responses/Unrecorded'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/revoke-all:
    post:
      operationId: revokeAll
      tags: [Missions]
      summary: End every Mission, or those selected
      description: |
        Returns once every gateway has stopped. It runs to its end if the caller hangs up.
      x-role: admin
      x-launcher: true
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Selection'}
      responses:
        '200':
          description: The root Missions that it ended.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Revoked'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '403': {$ref: '#/components/responses/RoleInsufficient'}
        '500': {$ref: '#/components/responses/Unrecorded'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/missions/{id}/taint:
    post:
      operationId: taintMission
      tags: [Missions]
      summary: Report that untrusted content has reached the agent
      x-role: admin
      x-launcher: true
      parameters:
        - $ref: '#/components/parameters/id'
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/TaintReport'}
      responses:
        '200':
          description: The Mission as it now stands.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Mission'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '403': {$ref: '#/components/responses/RoleInsufficient'}
        '404': {$ref: '#/components/responses/NotFound'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '415': {$ref: '#/components/responses/UnsupportedMediaType'}
        '500': {$ref: '#/components/responses/Unrecorded'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/missions/{id}/trust:
    post:
      operationId: trustValue
      tags: [Missions]
      summary: Vouch that a parameter's value is the user's own
      x-role: admin
      parameters:
        - $ref: '#/components/parameters/id'
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/TrustedValue'}
      responses:
        '200':
          description: The Mission as it now stands.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Mission'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '403': {$ref: '#/components/responses/RoleInsufficient'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '415': {$ref: '#/components/responses/UnsupportedMediaType'}
        '500': {$ref: '#/components/responses/Unrecorded'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/missions/{id}/allow:
    post:
      operationId: allow
      tags: [Missions]
      summary: Add a grant to a running Mission
      x-role: admin
      parameters:
        - $ref: '#/components/parameters/id'
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Allowance'}
      responses:
        '200':
          description: The revision that has the grant. Every gateway has it by now.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Revision'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '403': {$ref: '#/components/responses/RoleInsufficient'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '415': {$ref: '#/components/responses/UnsupportedMediaType'}
        '500': {$ref: '#/components/responses/Unrecorded'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/missions/{id}/receipt:
    get:
      operationId: getReceipt
      tags: [Missions]
      summary: Say what a Mission and its descendants did, and what was refused
      x-role: viewer
      x-launcher: true
      parameters:
        - $ref: '#/components/parameters/id'
      responses:
        '200':
          description: From this node's log.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Receipt'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '404': {$ref: '#/components/responses/NotFound'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/missions/{id}/permits:
    post:
      operationId: issuePermit
      tags: [Missions]
      summary: Issue a permit for the agent to present
      description: |
        It is good for this very request, once, for 30 seconds. The request goes out with only the headers given here.
      x-role: admin
      parameters:
        - $ref: '#/components/parameters/id'
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/PermitRequest'}
      responses:
        '200':
          description: The permit.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Permit'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '403': {$ref: '#/components/responses/RoleInsufficient'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '415': {$ref: '#/components/responses/UnsupportedMediaType'}
        '422': {$ref: '#/components/responses/Refused'}
        '501': {$ref: '#/components/responses/NoGateway'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/approvals:
    get:
      operationId: listApprovals
      tags: [Approvals]
      summary: List approvals, without their requests
      x-role: viewer
      parameters:
        - name: state
          in: query
          description: Only those in one of these states. `pending` ones wait for a person.
          explode: false
          schema: {type: array, items: {$ref: '#/components/schemas/ApprovalState'}}
        - $ref: '#/components/parameters/mission'
        - $ref: '#/components/parameters/after'
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/order'
      responses:
        '200':
          description: A page.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ApprovalPage'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '403': {$ref: '#/components/responses/RoleInsufficient'}
        '404': {$ref: '#/components/responses/NotFound'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/approvals/{id}:
    get:
      operationId: getApproval
      tags: [Approvals]
      summary: Read exactly what would be sent, where, and why it is asked
      x-role: approver
      parameters:
        - $ref: '#/components/parameters/id'
        - name: content
          in: query
          description: With `false`, the answer is the approval alone, as a list has it.
          schema: {type: boolean, default: true}
      responses:
        '200':
          description: The approval, with its request while it is open.
          content:
            application/json:
              schema:
                anyOf: [{$ref: '#/components/schemas/ApprovalView'}, {$ref: '#/components/schemas/Approval'}]
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '403': {$ref: '#/components/responses/RoleInsufficient'}
        '404': {$ref: '#/components/responses/NotFound'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/approvals/{id}/approve:
    post:
      operationId: approve
      tags: [Approvals]
      summary: Let the request through, once or from now on
      x-role: approver
      parameters:
        - $ref: '#/components/parameters/id'
        - {name: for, in: query, schema: {type: string, enum: [once, mission, project], default: once}, description: 'The last two add a grant for an ungranted request, and need the role admin.'}
        - {name: whole_host, in: query, schema: {type: boolean}, description: Has that grant cover any read of the host.}
      responses:
        '200':
          description: The approval as it now stands.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Approval'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '403': {$ref: '#/components/responses/RoleInsufficient'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '500': {$ref: '#/components/responses/Unrecorded'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/approvals/{id}/deny:
    post:
      operationId: deny
      tags: [Approvals]
      summary: Refuse the request, or take back an unused approval
      x-role: approver
      parameters:
        - $ref: '#/components/parameters/id'
      responses:
        '200':
          description: The approval as it now stands.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Approval'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '403': {$ref: '#/components/responses/RoleInsufficient'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '500': {$ref: '#/components/responses/Unrecorded'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/decisions:
    get:
      operationId: listDecisions
      tags: [Audit]
      summary: List what was permitted and refused
      description: |
        The records of this gateway's log whose type is `decision`, `refusal`, `egress` or `repeated`.
        A request that the gateway refused after its permit is listed by its `execution` record, as a `deny`, in place of the permit.
      x-role: viewer
      parameters:
        - $ref: '#/components/parameters/mission'
        - $ref: '#/components/parameters/descendants'
        - $ref: '#/components/parameters/type'
        - $ref: '#/components/parameters/outcome'
        - $ref: '#/components/parameters/reason'
        - $ref: '#/components/parameters/host'
        - $ref: '#/components/parameters/evaluationId'
        - $ref: '#/components/parameters/since'
        - $ref: '#/components/parameters/until'
        - $ref: '#/components/parameters/after'
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/order'
      responses:
        '200':
          description: A page.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/RecordPage'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '403': {$ref: '#/components/responses/RoleInsufficient'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/decisions/counts:
    get:
      operationId: countDecisions
      tags: [Audit]
      summary: Count what was permitted and refused, in 60 steps of time
      description: |
        The first call has the gateway index its latest 2,000,000 decisions in memory, newest first, until five minutes
        after their last use. Lists by `mission`, `host` or `outcome` with `order=newest` then use that index too.
      x-role: viewer
      parameters:
        - $ref: '#/components/parameters/mission'
        - $ref: '#/components/parameters/descendants'
        - $ref: '#/components/parameters/outcome'
        - $ref: '#/components/parameters/host'
        - name: seconds
          in: query
          description: How far back to count.
          schema: {type: integer, minimum: 60, maximum: 31622400, default: 900}
      responses:
        '200':
          description: The counts.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Counts'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '403': {$ref: '#/components/responses/RoleInsufficient'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/decisions/activity:
    get:
      operationId: getActivity
      tags: [Audit]
      summary: Count the decisions of several Missions, each with its descendants
      x-role: viewer
      parameters:
        - {name: missions, in: query, explode: false, schema: {type: array, maxItems: 100, items: {type: string}}}
      responses:
        '200':
          description: From this node's log.
          content:
            application/json:
              schema: {type: object, additionalProperties: {$ref: '#/components/schemas/Activity'}}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '403': {$ref: '#/components/responses/RoleInsufficient'}
        '404': {$ref: '#/components/responses/NotFound'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/decisions/stream:
    get:
      operationId: streamDecisions
      tags: [Audit]
      summary: Follow what is permitted and refused
      x-role: viewer
      parameters:
        - $ref: '#/components/parameters/mission'
        - $ref: '#/components/parameters/descendants'
        - $ref: '#/components/parameters/type'
        - $ref: '#/components/parameters/outcome'
        - $ref: '#/components/parameters/reason'
        - $ref: '#/components/parameters/host'
        - $ref: '#/components/parameters/evaluationId'
        - $ref: '#/components/parameters/streamAfter'
        - $ref: '#/components/parameters/lastEventId'
      responses:
        '200': {$ref: '#/components/responses/Stream'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '403': {$ref: '#/components/responses/RoleInsufficient'}
        '409': {$ref: '#/components/responses/Conflict'}
        '429': {$ref: '#/components/responses/TooManyStreams'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/audit/records:
    get:
      operationId: listRecords
      tags: [Audit]
      summary: List the records of this gateway's log
      x-role: viewer
      parameters:
        - $ref: '#/components/parameters/mission'
        - $ref: '#/components/parameters/descendants'
        - $ref: '#/components/parameters/type'
        - $ref: '#/components/parameters/outcome'
        - $ref: '#/components/parameters/reason'
        - $ref: '#/components/parameters/host'
        - $ref: '#/components/parameters/evaluationId'
        - $ref: '#/components/parameters/since'
        - $ref: '#/components/parameters/until'
        - $ref: '#/components/parameters/after'
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/order'
      responses:
        '200':
          description: A page.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/RecordPage'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '403': {$ref: '#/components/responses/RoleInsufficient'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/audit/stream:
    get:
      operationId: streamRecords
      tags: [Audit]
      summary: Follow the records of this gateway's log
      x-role: viewer
      parameters:
        - $ref: '#/components/parameters/mission'
        - $ref: '#/components/parameters/descendants'
        - $ref: '#/components/parameters/type'
        - $ref: '#/components/parameters/outcome'
        - $ref: '#/components/parameters/reason'
        - $ref: '#/components/parameters/host'
        - $ref: '#/components/parameters/evaluationId'
        - $ref: '#/components/parameters/streamAfter'
        - $ref: '#/components/parameters/lastEventId'
      responses:
        '200': {$ref: '#/components/responses/Stream'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '403': {$ref: '#/components/responses/RoleInsufficient'}
        '409': {$ref: '#/components/responses/Conflict'}
        '429': {$ref: '#/components/responses/TooManyStreams'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/audit/chain:
    get:
      operationId: verifyChain
      tags: [Audit]
      summary: Verify this gateway's log
      description: |
        It reads the whole log each time, so do not poll it.
      x-role: viewer
      responses:
        '200':
          description: The result, also when the chain is broken.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Chain'}
        '400': {$ref: '#/components/responses/BadRequest'}
        '401': {$ref: '#/components/responses/Unauthenticated'}
        '403': {$ref: '#/components/responses/RoleInsufficient'}
        '503': {$ref: '#/components/responses/Unavailable'}
components:
  securitySchemes:
    adminToken:
      type: http
      scheme: bearer
      description: From `egress-pep admin token create`. A Mission's token is never one.
  parameters:
    id: {name: id, in: path, required: true, schema: {type: string}, description: 'The id or its start, or `last` for the newest Mission without a parent.'}
    descendants: {name: descendants, in: query, schema: {type: boolean}, description: Also those of that Mission's descendants.}
    after: {name: after, in: query, schema: {type: string}, description: The `next` of the page before.}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
    order: {name: order, in: query, schema: {type: string, enum: [oldest, newest], default: oldest}, description: Which come first.}
    mission: {name: mission, in: query, schema: {type: string}, description: Only those of this Mission.}
    type: {name: type, in: query, explode: false, schema: {type: array, items: {type: string}}, description: Only these values of `event_type`.}
    outcome: {name: outcome, in: query, schema: {type: string, enum: [permit, deny]}}
    reason: {name: reason, in: query, schema: {type: string}, description: Only refusals for this reason.}
    host: {name: host, in: query, schema: {type: string}, description: Only those for exactly this host.}
    evaluationId: {name: evaluation_id, in: query, schema: {type: string}, description: Only those of one request.}
    since: {name: since, in: query, schema: {type: string, format: date-time}, description: Only those from this time on.}
    until: {name: until, in: query, schema: {type: string, format: date-time}, description: Only those before this time.}
    streamAfter:
      name: after
      in: query
      description: Start after the record with this `seq`; 0 is the start of the log. The default is its end.
      schema: {type: integer, format: int64, minimum: 0}
    lastEventId:
      name: Last-Event-ID
      in: header
      description: The last id that the stream gave. It overrides `after`.
      schema: {type: string}
    fileName: {name: file_name, in: query, schema: {type: string, default: body}, description: What error messages call the file. It is never opened.}
    idempotencyKey:
      name: Idempotency-Key
      in: header
      description: |
        A repeat with the same key and request, under a token of the same name, makes nothing. It returns the first
        one's Mission as it now stands, with the same token. With another request it gets `idempotency_conflict`.
        Keys do not expire.
      schema: {type: string, pattern: '^[!-~]{1,255}$'}
  headers:
    Location: {schema: {type: string}, description: The Mission's path.}
    Replayed: {schema: {type: boolean}, description: Present when the key had been used.}
  requestBodies:
    MissionFile:
      required: true
      description: The Mission file itself, of at most 4 MiB, or a Launch. A file cannot name a lockfile.
      content:
        application/yaml:
          schema: {type: object}
          example: {goal: Read the docs, accept_trifecta: true, grants: [{url: 'https://docs.example.com/**'}]}
        application/json:
          schema:
            anyOf:
              - $ref: '#/components/schemas/Launch'
              - {type: object, additionalProperties: true, description: 'A Mission file, as `egress-pep schema mission` describes it.'}
  responses:
    Stream:
      description: |
        Server-sent events. Each unnamed event has an id, and a `Record` as its data. An id without
        data marks the place, at the start and after 15 quiet seconds. An event named `problem`, with a `Problem` as its
        data, ends the stream, as when its token is revoked.
      content:
        text/event-stream:
          schema: {type: string}
    BadRequest:
      description: "`bad_request`, or `invalid_mission_file`."
      content:
        application/problem+json:
          schema: {$ref: '#/components/schemas/Problem'}
    Unauthenticated:
      description: "`unauthenticated`: the token is missing, unknown, expired or revoked."
      content:
        application/problem+json:
          schema: {$ref: '#/components/schemas/Problem'}
    RoleInsufficient:
      description: "`role_insufficient`."
      content:
        application/problem+json:
          schema: {$ref: '#/components/schemas/Problem'}
    NotFound:
      description: "`not_found`: no Mission or approval has the id."
      content:
        application/problem+json:
          schema: {$ref: '#/components/schemas/Problem'}
    Conflict:
      description: "A refusal that comes of the present state, such as `mission_inactive` or `policy_denied`; for a stream, `another_log`."
      content:
        application/problem+json:
          schema: {$ref: '#/components/schemas/Problem'}
    TooLarge:
      description: "`too_large`."
      content:
        application/problem+json:
          schema: {$ref: '#/components/schemas/Problem'}
    UnsupportedMediaType:
      description: "`unsupported_media_type`."
      content:
        application/problem+json:
          schema: {$ref: '#/components/schemas/Problem'}
    Refused:
      description: "A refusal of what was asked, such as `capability_matrix_refusal`, `parameter_violation` or `idempotency_conflict`."
      content:
        application/problem+json:
          schema: {$ref: '#/components/schemas/Problem'}
    TooManyStreams:
      description: "`too_many_streams`."
      content:
        application/problem+json:
          schema: {$ref: '#/components/schemas/Problem'}
    Unrecorded:
      description: "`unrecorded`: the change is in force, but the audit log did not take its record."
      content:
        application/problem+json:
          schema: {$ref: '#/components/schemas/Problem'}
    NoGateway:
      description: "`no_gateway`: the API is served without one."
      content:
        application/problem+json:
          schema: {$ref: '#/components/schemas/Problem'}
    Unavailable:
      description: "A fault, such as `state_unavailable`. Try again."
      content:
        application/problem+json:
          schema: {$ref: '#/components/schemas/Problem'}
  schemas:
    Problem:
      type: object
      required: [title, status, reason, detail]
      properties:
        title: {type: string}
        status: {type: integer}
        reason: {type: string, description: For programs.}
        detail: {type: string, description: 'The cause and the remedy, for people.'}
        decision: {type: string, enum: [deny], description: Present when the decision point refused.}
        line: {type: integer, description: Where a Mission file has a mistake.}
        key: {type: string}
    Caller:
      type: object
      required: [name, role]
      properties:
        name: {type: string}
        role: {type: string, enum: [viewer, approver, admin, launcher]}
        expires_at: {type: string, format: date-time}
        templates: {type: array, items: {type: string}}
        no_self_approval: {type: boolean}
    Status:
      type: object
      required: [missions, pending_approvals, gateways, ready]
      properties:
        missions: {type: object, additionalProperties: {type: integer}, description: How many are in each state.}
        pending_approvals: {type: integer}
        gateways: {type: integer, description: Those that a revocation would wait for.}
        ready: {type: boolean, description: 'A gateway serves here, and can decide requests.'}
    Scope:
      type: object
      required: [version, channels, credentials, revocation, posture]
      properties:
        admin:
          type: object
          properties:
            listen: {type: string}
            note: {type: string}
            tls: {type: boolean}
        allow_from:
          type: array
          nullable: true
          items: {type: string}
        channels:
          type: array
          nullable: true
          items:
            type: object
            properties:
              name: {type: string}
              note: {type: string}
              run: {type: string}
              serve: {type: string}
        config: {type: string}
        credentials:
          type: array
          nullable: true
          items:
            type: object
            properties:
              allow_http: {type: boolean}
              binding: {type: string}
              hosts:
                type: array
                nullable: true
                items: {type: string}
              name: {type: string}
              note: {type: string}
              sender_constrained: {type: boolean}
              thumbprint: {type: string}
              type: {type: string}
        decision_point:
          type: object
          nullable: true
          properties:
            note: {type: string}
            timeout_seconds: {type: number}
            url: {type: string}
        lethal_trifecta_enforcement: {type: string}
        platforms:
          type: array
          nullable: true
          items:
            type: object
            properties:
              bypasses:
                type: array
                nullable: true
                items: {type: string}
              guide: {type: string}
              name: {type: string}
              tested: {type: string}
        posture:
          type: array
          nullable: true
          items: {type: string}
        private_ranges:
          type: array
          nullable: true
          items: {type: string}
        revocation:
          type: object
          properties:
            gateways: {type: integer}
            lease_seconds: {type: number}
            note: {type: string}
            worst_case_seconds: {type: number}
        store:
          type: object
          properties:
            kind: {type: string}
            location: {type: string}
            note: {type: string}
        upstream_proxy:
          type: object
          nullable: true
          properties:
            direct:
              type: array
              nullable: true
              items: {type: string}
            login: {type: boolean}
            note: {type: string}
            resolves: {type: string}
            url: {type: string}
        version: {type: integer}
    Spec:
      type: object
      description: A Mission file's keys, with profiles turned into grants.
      properties:
        version: {type: integer, format: int64}
        goal: {type: string}
        subject: {type: string}
        expires_in: {type: string}
        phase: {type: string}
        on_violation: {type: string}
        on_taint: {type: string}
        on_ungranted: {type: string}
        tools:
          type: array
          items: {type: string}
        accept_trifecta: {type: boolean}
        budget:
          type: object
          properties:
            writes: {type: integer, description: null for no limit., format: int64, nullable: true}
            egress_bytes: {type: integer, description: null for no limit., format: int64, nullable: true}
            names: {type: integer, description: null for no limit., format: int64, nullable: true}
            name_bytes: {type: integer, description: null for no limit., format: int64, nullable: true}
        delegation:
          type: object
          properties:
            max_depth: {type: integer, format: int64}
            max_children: {type: integer, format: int64}
        files:
          type: object
          properties:
            workspace: {type: string}
            read:
              type: array
              items: {type: string}
            write:
              type: array
              items: {type: string}
            hide:
              type: array
              items: {type: string}
        grants:
          type: array
          nullable: true
          items: {$ref: '#/components/schemas/Grant'}
    Grant:
      type: object
      required: [name, url, methods]
      properties:
        name: {type: string}
        url: {type: string}
        methods:
          type: array
          items: {type: string}
        legs:
          type: array
          items: {type: string}
        credential: {type: string}
        params: {$ref: '#/components/schemas/Rules'}
        headers: {$ref: '#/components/schemas/Rules'}
        max_calls: {type: integer, description: null for no limit., format: int64, nullable: true}
        egress_bytes: {type: integer, description: null for no limit., format: int64, nullable: true}
        requires_action_approval: {type: boolean}
        requires_approval_after_taint: {type: boolean}
        capture:
          type: array
          items:
            type: object
            properties:
              name: {type: string}
              path: {type: string}
              trusted: {type: boolean}
        requires_presented_permit: {type: boolean}
        emits: {type: string}
        version: {type: integer, format: int64}
        revision: {type: integer, format: int64}
        follow:
          type: array
          items: {type: string}
        operation:
          type: object
          description: What the grant has from its profile.
          additionalProperties: true
          properties:
            profile: {type: string}
            description: {type: string}
    Rules:
      oneOf:
      - type: string
        enum: [any, content]
      - type: object
        additionalProperties: {$ref: '#/components/schemas/Rule'}
    Rule:
      type: object
      nullable: true
      properties:
        one_of:
          type: array
          items: {description: 'A string, a number, a boolean or null.', nullable: true}
        prefix: {type: string}
        domain: {type: string}
        matches: {type: string}
        excludes: {type: string}
        from: {type: string}
        min: {type: string}
        max: {type: string}
        in: {type: string}
        max_bytes: {type: integer, description: null for no limit., format: int64, nullable: true}
        content: {type: boolean}
        optional: {type: boolean}
        absent: {type: boolean}
        inline: {type: boolean}
        closed: {type: boolean}
    LogLine:
      type: object
      description: A line of the audit log. These are the members of decisions, refusals, executions, DNS queries and changes of state. Other types have more.
      required: [v, seq, time, event_type]
      additionalProperties: true
      properties:
        v: {type: integer, format: int64}
        seq: {type: integer, format: int64}
        time: {type: string, format: date-time}
        event_type: {type: string}
        mission_id: {type: string}
        kid: {type: string}
        prev: {type: string}
        mac: {type: string}
        action:
          type: object
          properties:
            name: {type: string}
        action_class: {type: string}
        allow:
          type: object
          nullable: true
          properties:
            headers:
              type: array
              nullable: true
              items: {type: string}
            kind: {type: string}
            params:
              type: array
              nullable: true
              items:
                type: object
                properties:
                  in_query: {type: boolean}
                  max_bytes: {type: integer}
                  name: {type: string}
            summary: {type: string}
            words:
              type: array
              nullable: true
              items: {type: string}
        approval:
          type: object
          nullable: true
          properties:
            approver: {type: string}
            id: {type: string}
        asked_id: {type: string}
        attempted_at: {type: string, format: date-time}
        audience: {type: string}
        authority_hash: {type: string}
        authorized_parameter_digest: {type: string}
        cause: {type: string}
        channel_class: {type: string}
        class_source: {type: string}
        conditions:
          type: object
          properties:
            use_limit: {type: integer}
            valid_until: {type: string, format: date-time}
        contributing_constraints:
          type: array
          nullable: true
          items: {type: string}
        credential:
          type: object
          nullable: true
          properties:
            name: {type: string}
        decision: {type: string}
        denial_reason: {type: string}
        destination: {type: string}
        detail: {type: string}
        dropped_headers:
          type: array
          nullable: true
          items: {type: string}
        dropped_params:
          type: array
          nullable: true
          items: {type: string}
        effective_parameter_digest: {type: string}
        emitter:
          type: object
          properties:
            id: {type: string}
            role: {type: string}
        entry_digest: {type: string}
        error: {type: string}
        evaluated_at: {type: string, format: date-time}
        evaluation_id: {type: string}
        evaluation_request_digest: {type: string}
        evidence_id: {type: string}
        execution_id: {type: string}
        expires_at: {type: string, format: date-time}
        file_digest: {type: string}
        grant: {type: string}
        legs:
          type: array
          items: {type: string}
        mission:
          type: object
          nullable: true
          properties:
            authority_hash: {type: string}
            id: {type: string}
            issuer: {type: string}
            policy_view_id: {type: string}
        mission_state_version: {type: integer}
        occurred_at: {type: string, format: date-time}
        outcome: {type: string}
        outcome_at: {type: string, format: date-time}
        outside_evaluation_id: {type: string}
        parameter_digest: {type: string}
        parameter_names:
          type: array
          nullable: true
          items: {type: string}
        parent: {type: string}
        presented_permit: {type: string}
        prior_state: {type: string}
        refusal_reason: {type: string}
        resource:
          type: object
          properties:
            id: {type: string}
            type: {type: string}
        result_summary:
          type: object
          properties:
            bytes_received: {type: integer}
            bytes_sent: {type: integer}
            capture_fault: {type: string}
            captured: {type: integer}
            done: {type: string}
            status: {type: integer}
            tokens: {type: integer}
        captured:
          type: array
          items:
            type: object
            properties:
              parameter: {type: string}
              name: {type: string}
              grant: {type: string}
              evaluation_id: {type: string}
              trusted: {type: boolean}
              planted: {type: boolean}
        revision: {type: integer}
        rewritten:
          type: array
          nullable: true
          items: {type: string}
        sequence: {type: integer}
        state: {type: string}
        subject:
          type: object
          properties:
            id: {type: string}
            type: {type: string}
        successor: {type: string}
        taint:
          type: object
          properties:
            granularity: {type: string}
            tainted: {type: boolean}
        version: {type: integer}
    Labels:
      type: object
      additionalProperties: {type: string}
      description: Up to 32. A key has up to 63 letters, digits or any of `_./-`, and a value up to 255 of those or `@:+`.
    Launch:
      type: object
      description: Has either `template` or `mission`.
      anyOf: [{required: [template]}, {required: [mission]}]
      properties:
        template: {type: string}
        with: {type: object, additionalProperties: {type: string}, description: The template's inputs.}
        mission: {type: string, description: The text of a Mission file.}
        labels: {$ref: '#/components/schemas/Labels'}
        credentials: {type: object, additionalProperties: {type: string}, description: 'The secrets of supplied credentials, by name.'}
        heartbeat_seconds: {type: integer, minimum: 1, maximum: 86400}
    Selection:
      type: object
      description: A member that is left out selects all. An empty one is refused.
      properties:
        subject: {type: string}
        labels: {$ref: '#/components/schemas/Labels'}
        state: {type: string, enum: [active, suspended]}
    CA:
      type: object
      required: [certificate]
      properties:
        certificate: {type: string, description: PEM.}
    State: {type: string, enum: [active, suspended, revoked, expired, completed, superseded, cascaded]}
    Mission:
      type: object
      required: [id, state, version, goal, subject, approver, issuer, authority_hash, created_at, expires_at, legs, tainted]
      properties:
        id: {type: string}
        state: {$ref: '#/components/schemas/State'}
        version: {type: integer, description: Rises with each change of state.}
        revision: {type: integer, description: 'Starts at 1, and rises with each addition to its grants.'}
        project: {type: string, description: The folder in which run or agent started it.}
        ended_at: {type: string, format: date-time}
        labels: {$ref: '#/components/schemas/Labels'}
        heartbeat_seconds: {type: integer}
        goal: {type: string}
        subject: {type: string}
        approver: {type: string}
        issuer: {type: string}
        authority_hash: {type: string}
        created_at: {type: string, format: date-time}
        expires_at: {type: string, format: date-time}
        source: {type: string}
        parent: {type: string}
        successor: {type: string}
        cause: {type: string, description: Who or what made the last change of state.}
        legs: {type: array, items: {type: string, enum: [external_comm, private_data, untrusted_input]}}
        tainted: {type: boolean}
        tainted_by: {type: string}
    Successor:
      allOf:
        - $ref: '#/components/schemas/Mission'
        - type: object
          properties:
            warning: {type: string, description: The admission check that failed under the mode `warn`.}
    Attachment:
      allOf:
        - $ref: '#/components/schemas/Mission'
        - type: object
          required: [token, proxy_url, env]
          properties:
            warning: {type: string, description: The admission check that failed under the mode `warn`.}
            token: {type: string, description: The proxy password. Only its digest is stored.}
            proxy_url: {type: string}
            env:
              type: object
              additionalProperties: {type: string}
              description: A sandbox's proxy variables. It must also trust the certificate of `/v1/ca`, or be given `ca_bundle`.
            ca_bundle: {type: string, description: The content for the file at `ca_path`.}
    ListedMission:
      allOf:
        - $ref: '#/components/schemas/Mission'
        - type: object
          required: [family, children, used]
          properties:
            family: {type: string, description: The id of the first Mission of those that share its taint.}
            children: {type: integer, description: Ended ones too.}
            used: {type: object, additionalProperties: {type: integer}, description: 'Each counter that has been charged, named as in `usage`.'}
    MissionPage:
      type: object
      required: [missions]
      properties:
        missions: {type: array, items: {$ref: '#/components/schemas/ListedMission'}}
        next: {type: string, description: Absent on the last page.}
    MissionView:
      allOf:
        - $ref: '#/components/schemas/Mission'
        - type: object
          required: [spec, usage, description]
          properties:
            spec: {$ref: '#/components/schemas/Spec'}
            usage: {type: array, items: {$ref: '#/components/schemas/Usage'}}
            description: {$ref: '#/components/schemas/Description'}
            revisions: {type: array, items: {$ref: '#/components/schemas/Revision'}}
            inherited_usage:
              type: array
              description: The limits of its ancestors, which bind it too.
              items:
                allOf:
                  - $ref: '#/components/schemas/Usage'
                  - {type: object, required: [mission_id], properties: {mission_id: {type: string}}}
    Allowance:
      type: object
      required: [target]
      properties:
        target: {type: string, description: 'A URL, an operation such as `github.read_ci`, or a package such as `npm:left-pad`.'}
        methods: {type: array, items: {type: string}, description: For a URL. A write takes any parameters.}
        credential: {type: string, description: For a URL.}
        with: {type: object, additionalProperties: {type: string}, description: Inputs for an operation.}
        remember: {type: boolean, description: Also add it to later runs in the Mission's project.}
    Revision:
      type: object
      required: [mission_id, revision, summary, actor, created_at]
      properties:
        mission_id: {type: string}
        revision: {type: integer}
        summary: {type: string}
        actor: {type: string}
        created_at: {type: string, format: date-time}
        remembered_id: {type: string}
        warning: {type: string, description: The admission check that failed under the mode `warn`.}
    Receipt:
      type: object
      required: [writes, reads, tokens, refused]
      properties:
        writes:
          type: array
          items: {type: object, required: [text, count], properties: {text: {type: string}, count: {type: integer}}}
        reads: {type: integer}
        tokens: {type: integer, format: int64}
        files: {type: object, required: [changed, commits], properties: {changed: {type: integer}, commits: {type: integer}}}
        refused:
          type: array
          items:
            type: object
            required: [method, origin, url, reason, count]
            properties:
              method: {type: string}
              origin: {type: string}
              url: {type: string}
              reason: {type: string}
              detail: {type: string}
              count: {type: integer}
              command: {type: string, description: A line for a shell that would allow it.}
              caution: {type: string, description: What the command leaves in the way.}
        partial: {type: boolean, description: The log has more than was read or listed.}
    Activity:
      type: object
      required: [permitted, refused]
      properties:
        permitted: {type: integer, format: int64}
        refused: {type: integer, format: int64}
        last_at: {type: string, format: date-time}
    Usage:
      type: object
      required: [name, used, limit]
      properties:
        name: {type: string}
        used: {type: integer, format: int64}
        limit: {type: integer, format: int64}
    Description:
      type: object
      description: What a Mission allows, in plain words.
      required: [terms, allows]
      properties:
        terms:
          type: array
          items:
            type: object
            required: [name, text]
            properties:
              name: {type: string}
              text: {type: string}
        allows:
          type: array
          items:
            type: object
            required: [summary, rules]
            properties:
              summary: {type: string}
              rules: {type: array, items: {type: string}}
    Revoked:
      type: object
      required: [missions]
      properties:
        missions: {type: array, items: {$ref: '#/components/schemas/Mission'}}
    TaintReport:
      type: object
      additionalProperties: false
      properties:
        reason: {type: string, description: What came in. It is cut to 200 bytes.}
    TrustedValue:
      type: object
      additionalProperties: false
      required: [name, value]
      properties:
        name: {type: string, minLength: 1}
        value: {type: string}
    Headers:
      type: object
      additionalProperties: {type: array, items: {type: string}}
    PermitRequest:
      type: object
      additionalProperties: false
      required: [url]
      properties:
        method: {type: string, description: 'The default is GET, or POST with a body. WEBSOCKET describes a handshake.'}
        url: {type: string}
        headers: {$ref: '#/components/schemas/Headers'}
        body: {type: string, description: At most 32 MiB. No Content-Type is assumed.}
        body_base64: {type: string, format: byte, description: In place of `body`.}
    Permit:
      type: object
      required: [permit]
      properties:
        permit: {type: string, description: The value of the Mission-Permit header.}
    ApprovalState: {type: string, enum: [pending, approved, denied, used, expired, cancelled]}
    Approval:
      type: object
      required: [id, mission_id, state, grant, method, origin, why, parameter_digest, created_at, expires_at]
      properties:
        id: {type: string}
        mission_id: {type: string}
        state: {$ref: '#/components/schemas/ApprovalState'}
        grant: {type: string}
        method: {type: string}
        origin: {type: string}
        why: {type: string}
        names_host: {type: string, description: The host that approving this read opens to the Mission.}
        parameter_digest: {type: string}
        decided_by: {type: string}
        path: {type: string}
        summary: {type: string, description: 'The request in a profile''s words, or what an addition would allow.'}
        credential: {type: string}
        tainted_by: {type: string, description: The untrusted content that had come in when it was asked.}
        bound: {type: string, description: The first few values that the grant has rules for. A viewer does not get them.}
        ungranted: {type: string, enum: [url, operation, package], description: Set if no grant covers the request.}
        for_mission: {type: boolean, description: It can be approved for the Mission.}
        for_project: {type: boolean, description: It can be approved for the project.}
        for_host: {type: boolean, description: It can be approved for the whole host.}
        denied_before: {type: string, description: The approval under which such a request was denied in the last 10 minutes.}
        waiting: {type: integer, description: The requests that are held on it now.}
        waits_until: {type: string, format: date-time}
        for: {type: string, enum: [mission, project], description: Set if the answer added a grant.}
        granted: {type: string}
        cause: {type: string, description: Why it was cancelled.}
        evaluation_id: {type: string, description: That of the request which used it.}
        changed_at: {type: string, format: date-time}
        created_at: {type: string, format: date-time}
        expires_at: {type: string, format: date-time}
    ApprovalPage:
      type: object
      required: [approvals]
      properties:
        approvals: {type: array, items: {$ref: '#/components/schemas/Approval'}}
        next: {type: string, description: Absent on the last page.}
    ApprovalView:
      allOf:
        - $ref: '#/components/schemas/Approval'
        - type: object
          required: [root_id, goal]
          properties:
            root_id: {type: string}
            subject: {type: string}
            body_unlisted: {type: boolean, description: '`parameters` lacks the body''s, which is not one of named values.'}
            goal: {type: string, description: 'That of the root Mission, since an agent may have written a child''s.'}
            url: {type: string, description: Absent once the request has been deleted.}
            headers: {$ref: '#/components/schemas/Headers'}
            parameters:
              type: array
              description: An aid to reading. `url`, `headers` and the body are what is sent.
              items:
                type: object
                required: [name, value]
                properties:
                  name: {type: string}
                  value: {type: string}
            body: {type: string, description: 'The body, if it is UTF-8.'}
            body_base64: {type: string, format: byte, description: Any other body.}
    Counts:
      type: object
      required: [from, step_seconds, permit, deny, reading]
      properties:
        from: {type: string, format: date-time, description: The start of the first step. The last is under way.}
        step_seconds: {type: integer}
        permit: {type: array, items: {type: integer}}
        deny: {type: array, items: {type: integer}}
        known_since: {type: string, format: date-time, description: Set when earlier decisions are not counted.}
        reading: {type: boolean, description: The index is still being built.}
    Record:
      type: object
      required: [seq, time, event_type, summary, record]
      properties:
        seq: {type: integer, format: int64}
        time: {type: string, format: date-time}
        event_type: {type: string}
        mission_id: {type: string}
        outcome: {type: string, enum: [permit, deny]}
        reason: {type: string}
        host: {type: string}
        evaluation_id: {type: string}
        summary: {type: string}
        result:
          type: object
          description: On a permit in a list of decisions, once its request has ended.
          required: [outcome]
          properties:
            outcome: {type: string, enum: [completed, failed, suppressed]}
            status: {type: integer}
            error: {type: string}
            detail: {type: string}
        node: {type: string, description: 'The log that it is from, where `seq` is its place among those of a fleet.'}
        record: {$ref: '#/components/schemas/LogLine'}
    RecordPage:
      type: object
      required: [records, head]
      properties:
        records: {type: array, items: {$ref: '#/components/schemas/Record'}}
        next:
          type: string
          description: Absent on the last page. A page ends after 100,000 records searched or 8 MiB, so it may be empty and have one.
        head: {type: integer, format: int64, description: The newest `seq`. A stream that starts after it misses nothing.}
        node: {type: string, description: 'On a fleet, the name of the one log that this is from.'}
        damage: {$ref: '#/components/schemas/Break'}
    Break:
      type: object
      description: A fault in the log.
      required: [file, line, seq, reason]
      properties:
        file: {type: string}
        line: {type: integer}
        seq: {type: integer, format: int64}
        reason: {type: string}
    Chain:
      type: object
      required: [ok, records, checkpoint, crashes, unrecorded_crashes, torn_bytes, files]
      properties:
        ok: {type: boolean}
        node: {type: string, description: 'On a fleet, the name of the one log that was checked.'}
        records: {type: integer, format: int64}
        checkpoint: {type: integer, format: int64, description: The last record that a cut could not hide; 0 without one.}
        signed_checkpoint: {type: string}
        crashes: {type: integer}
        unrecorded_crashes: {type: integer}
        torn_bytes: {type: integer}
        files: {type: integer}
        breaks: {type: array, items: {$ref: '#/components/schemas/Break'}}
