import { once } from 'node:events';
import { createServer } from 'node:http';

/** A loopback address for each number, up to four million. Linux routes all of 127.0.0.0/8 to loopback. */
export function getLoopbackAddress(number) {
  return `127.${64 + (number >> 16)}.${(number >> 8) & 255}.${number & 255}`;
}

/** Runs `work` with one server for all those addresses, as a socket for each would run out of descriptors. */
export async function withHosts(handleRequest, work) {
  const server = createServer(handleRequest).on('connection', (socket) => {
    if (!socket.localAddress?.startsWith('127.')) socket.destroy();
  });
  await once(server.listen({ port: 0, host: '0.0.0.0', backlog: 8192 }), 'listening');
  try {
    return await work((number) => `http://${getLoopbackAddress(number)}:${server.address().port}`);
  } finally {
    server.close().closeAllConnections();
  }
}

export function sendPage(response, name, links) {
  const anchors = links.map((href) => `<a href="${href}">next</a>`).join(' ');
  response.writeHead(200, { 'content-type': 'text/html' });
  response.end(`<title>Page ${name}</title><p>${'A small page about magpies. '.repeat(20)} w${name}</p>${anchors}`);
}
