openapi: 3.1.0
info: {title: "Helpdesk ${secret} {{.x}}", version: "1"}
servers:
  - url: /relative
  - {url: "https://{region}.test/v1/", variables: {region: {default: api}}}
security: [{key: []}]
paths:
  /tickets:
    get:
      operationId: listTickets
      tags: [Tickets]
      parameters:
        - {name: state, in: query, schema: {enum: [open, closed]}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 50}}
        - {name: fields, in: query, explode: false, schema: {type: array, items: {enum: [id, title]}}}
    post:
      operationId: tickets/create
      summary: "Open a ticket\nmore: text"
      tags: [Tickets]
      parameters:
        - {name: dry_run, in: query, schema: {type: boolean}}
        - {name: X-On-Behalf-Of, in: header, schema: {type: string}}
      requestBody:
        required: true
        content:
          application/json:
            schema: {allOf: [{$ref: "#/components/schemas/Ticket"}, {properties: {if: {const: "${base_url}"}}}]}
  /tickets/{id}:
    parameters: [{name: id, in: path, required: true, description: The ticket's number, schema: {type: integer}}]
    delete: {tags: [Tickets]}
  /users/{id}/avatar.{format}:
    put:
      operationId: setAvatar
      requestBody: {content: {image/png: {}}}
  /charges:
    post:
      operationId: charge
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema:
              properties:
                capture: {type: boolean}
                shipping: {type: object, properties: {express: {type: boolean}}}
                metadata: {type: object}
  /files/*:
    get: {}
components:
  securitySchemes:
    key: {type: apiKey, in: header, name: X-Api-Key}
  schemas:
    Ticket:
      type: object
      required: [priority]
      properties:
        id: {type: integer, readOnly: true}
        body: {type: string, maxLength: 10, description: "The text\r  content: true"}
        priority: {enum: [1, 2]}
        urgent: {type: [boolean, "null"]}
        parent: {$ref: "#/components/schemas/Ticket"}
        watchers: {type: array, items: {type: object, required: [email], properties: {email: {type: string}}}}
