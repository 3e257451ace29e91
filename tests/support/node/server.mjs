// An MCP server on the TypeScript SDK, for loopback. It prints its port, and runs until standard input closes.
// Usage: node server.mjs stateful|stateless json|sse KEY
// GET /seen reports the requests and connections so far; POST /forget drops every session.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const [state, format, key] = process.argv.slice(2);
const sessions = new Map();
const seen = { methods: [], ports: [] };
const text = (text) => ({ type: "text", text });

const tools = {
  echo: async ({ words, wait_ms = 0 }) => sleep(wait_ms, [text(words)]),
  long: async ({ length }) => [text("x".repeat(length))],
  picture: async () => [text("A scan"), { type: "image", mimeType: "image/png", data: "c2Nhbg==" }],
  chatty: async (_, extra) => {
    await extra.sendNotification({ method: "notifications/message", params: { level: "info", data: "working" } });
    return [text("done")];
  },
};

async function newTransport() {
  const server = new Server({ name: "rig", version: "1" }, { capabilities: { tools: {}, logging: {} } });
  server.setRequestHandler(ListToolsRequestSchema, ({ params }) => {
    const names = Object.keys(tools);
    const at = Number(params?.cursor ?? 0);
    const nextCursor = at + 1 < names.length ? String(at + 1) : undefined;
    return { tools: [{ name: names[at], inputSchema: { type: "object" } }], nextCursor };
  });
  server.setRequestHandler(CallToolRequestSchema, async ({ params }, extra) => {
    if (!Object.hasOwn(tools, params.name)) throw new Error(`No tool named ${params.name}`);
    return { content: await tools[params.name](params.arguments, extra) };
  });
  const transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: state === "stateful" ? randomUUID : undefined,
    onsessioninitialized: (id) => sessions.set(id, transport),
    enableJsonResponse: format === "json",
  });
  await server.connect(transport);
  return transport;
}

const http = createServer({ keepAliveTimeout: 75_000 }, async (request, response) => {
  if (request.url === "/seen") return response.end(JSON.stringify(seen));
  if (request.url === "/forget") return response.end(sessions.clear());
  seen.methods.push(request.method);
  seen.ports.push(request.socket.remotePort);
  if (request.url !== "/api/v1/mcp") return response.writeHead(404).end();
  if (request.headers.authorization !== `Bearer ${key}`) return response.writeHead(401).end();
  const id = request.headers["mcp-session-id"];
  const transport = id ? sessions.get(id) : await newTransport();
  if (!transport) return response.writeHead(404).end();
  await transport.handleRequest(request, response);
});
http.listen(0, "127.0.0.1", () => console.log(http.address().port));
process.stdin.on("end", () => process.exit()).resume();
