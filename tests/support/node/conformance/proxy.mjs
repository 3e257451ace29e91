// The suite takes only an address, so this adds the key. Its argument is {url, headers}; it prints its own address.
import http from "node:http";

const { url, headers: key } = JSON.parse(process.argv[2]);
const endpoint = new URL(url);
const ownHost = () => `127.0.0.1:${proxy.address().port}`;

const proxy = http.createServer((request, response) => {
  const headers = { ...request.headers, ...key };
  // Only the proxy's own address is translated: a foreign Host or Origin is for the endpoint to refuse.
  if (headers.host === ownHost()) headers.host = endpoint.host;
  if (headers.origin === `http://${ownHost()}`) headers.origin = endpoint.origin;
  const onward = http.request(endpoint, { method: request.method, headers }, (reply) => {
    reply.pipe(response.writeHead(reply.statusCode, reply.headers));
  });
  request.pipe(onward.on("error", () => response.destroy()));
});
proxy.listen(0, "127.0.0.1", () => console.log(`http://${ownHost()}${endpoint.pathname}`));
process.stdin.on("end", () => process.exit()).resume();
