import { request } from 'node:http';
import { text } from 'node:stream/consumers';

export const HOSTILE_TITLE = '<script>alert(1)</script> & "quotes" \u202e]]>\x08';
export const HOSTILE_URL = `https://evil.example/?a='onmouseover='alert(1)&b="><img/src=x>`;

export const PAGES = [
  { url: 'https://birds.example/magpie', title: 'Magpie', text: 'The magpie builds a domed nest.' },
  { url: 'https://birds.example/crow', title: 'Crow', text: 'A crow builds an open nest, unlike the magpie.' },
  { url: 'https://ko.example/까치', title: '까치', text: '까치는 높은 나무에 둥지를 짓는다. magpie' },
  { url: HOSTILE_URL, title: HOSTILE_TITLE, text: 'hostile <img src=x onerror=alert(1)> </textarea> \x00\uffff' },
  ...Array.from({ length: 25 }, (_, number) => ({
    url: `https://eggs.example/${number}`,
    title: `Clutch ${number}`,
    text: `eggs ${`speckled${number} `.repeat(number + 1)}`,
  })),
];

/** Unlike `fetch`, this sends exactly `options.headers`, including Host. */
export function sendRequest(url, { body, ...options } = {}) {
  return new Promise((resolve, reject) => {
    request(url, { method: body === undefined ? 'GET' : 'POST', agent: false, ...options }, async (response) =>
      resolve({ status: response.statusCode, headers: response.headers, body: await text(response) }),
    )
      .on('error', reject)
      .end(body);
  });
}
