openapi: 3.0.3
info: {title: Notes, version: 1.0}
servers: [{url: "https://api.example.com/{version}", variables: {version: {default: v2}}}]
security: [{key: []}]
paths:
  /auth/login:
    post:
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Draft"}}}}
  /orgs/{orgId}/notes:
    post:
      summary: Create a note
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Draft"}}}}
      responses:
        201: {$ref: "#/components/responses/One"}
    get:
      parameters: [{name: cursor, in: query, schema: {type: string}}]
      responses:
        200: {$ref: "#/components/responses/Many"}
  /orgs/{orgId}/notes/{noteId}:
    get:
      responses:
        200: {$ref: "#/components/responses/One"}
    patch:
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Draft"}}}}
    delete: {}
  /orgs/{orgId}/notes/search:
    get:
      parameters: [{name: q, in: query, required: true, schema: {type: string}}]
      responses:
        200: {$ref: "#/components/responses/Many"}
  /chat:
    post:
      requestBody:
        content:
          application/json:
            schema:
              required: [model]
              properties:
                model: {type: string}
                messages: {items: {properties: {role: {type: string}, content: {type: string}}}}
      responses:
        200: {content: {text/event-stream: {schema: {properties: {answer: {type: string}}}}}}
components:
  securitySchemes:
    key: {type: apiKey, in: header, name: X-Api-Key}
  responses:
    One:
      content:
        application/json:
          schema: {properties: {message: {type: string}, note: {$ref: "#/components/schemas/Note"}}}
    Many:
      content:
        application/json:
          schema:
            properties:
              data: {type: array, items: {$ref: "#/components/schemas/Note"}}
              next-cursor: {type: string}
  schemas:
    Draft:
      required: [body, kind]
      properties:
        body: {anyOf: [{type: "null"}, {type: string}]}
        kind: {type: string, enum: [plain, rich]}
        colour: {type: string}
        metadata: {type: object}
    Note:
      allOf:
        - $ref: "#/components/schemas/Draft"
        - properties: {id: {type: integer}, parent: {$ref: "#/components/schemas/Note"}}
