openapi: 3.1.0
info:
  title: Sample Obscura
  version: sample
  description: Describes Casekey's sample practice. A real Obscura serves its own, much larger, description.
paths:
  /api/v1/mcp:
    post:
      summary: Stateless MCP over Streamable HTTP
      security:
        - apiKey: []
      requestBody:
        required: true
        content:
          application/json:
            schema: { type: object, description: One JSON-RPC 2.0 message }
      responses:
        "200": { description: The JSON-RPC reply }
        "202": { description: A notification was accepted }
        "400": { description: "Not a JSON-RPC message, or an unsupported protocol version" }
        "401": { description: The key is missing or not valid }
        "403": { description: MCP is switched off (mcp.disabled) or not licensed }
components:
  securitySchemes:
    apiKey: { type: http, scheme: bearer }
