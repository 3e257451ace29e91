// The official TypeScript client. Its argument is an entry as Claude's file holds it, or {url, headers}.
// It prints the tool list, then answers each tool call on standard input with a line of JSON.
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const entry = JSON.parse(process.argv[2]);
const client = new Client({ name: "typescript-client", version: "1" });
await client.connect(
  entry.url
    ? new StreamableHTTPClientTransport(new URL(entry.url), { requestInit: { headers: entry.headers } })
    : new StdioClientTransport(entry),
);
console.log(JSON.stringify({ server: client.getServerVersion(), ...(await client.listTools()) }));
for await (const line of createInterface({ input: process.stdin })) {
  const result = await client.callTool(JSON.parse(line)).catch((error) => ({ failed: error.code }));
  console.log(JSON.stringify(result));
}
await client.close();
