import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parseSettings } from '../../../protocol/settings/yaml.ts';

const parseYaml = (text, environment = {}) => parseSettings(text, 'cluster.yaml', environment);

test('an empty file, and a section with nothing in it, give the defaults', () => {
  expect(parseYaml('')).toMatchObject({
    crawl: { delay: 1000, order: 'breadth' },
    domains: [],
    index: { replicas: 1 },
  });
  expect(parseYaml('crawl:\n  # delay: 2s\ndomains:\n')).toEqual(parseYaml(''));
});

test('the shipped file is valid', () => {
  expect(parseYaml(readFileSync('cluster.yaml', 'utf8')).manual).toBe(true);
});

test('values are parsed with their units, and a domain overrides only what it names', () => {
  const settings = parseYaml(`
http: { listen: "[::1]:0" }
index: { shards: 3, cache: 1.5MB }
crawl: { delay: 250ms, allowAddresses: [127.0.3.0/24, 10.0.0.1] }
domains:
  - { seed: "https://example.org/", dedicated: yes, delay: 0 }
  - https://example.com/`);
  expect(settings.http.listen).toEqual({ host: '::1', port: 0 });
  expect(settings.index).toMatchObject({ shards: 3, cache: 1.5 * 2 ** 20 });
  expect(settings.crawl).toMatchObject({ delay: 250, allowAddresses: ['127.0.3.0/24', '10.0.0.1/32'] });
  expect(settings.domains).toEqual([
    { seed: 'https://example.org/', dedicated: true, delay: 0 },
    { seed: 'https://example.com/' },
  ]);
});

test('Windows line ends and pasted no-break spaces change nothing', () => {
  expect(parseYaml('crawl:\r\n\u00a0\u00a0delay:\u00a02s\r\n').crawl.delay).toBe(2000);
});

test('a variable is substituted as text, never as YAML', () => {
  const settings = parseYaml(`nats:\n  password: \${SECRET}\nindex:\n  shards: \${N}`, { SECRET: 'a: [b #c', N: '4' });
  expect([settings.nats.password, settings.index.shards]).toEqual(['a: [b #c', 4]);
});

test.each([
  ['crawl:\n  dealy: 1s', 'cluster.yaml:2: Unknown key "crawl.dealy". Did you mean "delay"?'],
  ['\nzebra: 1', 'cluster.yaml:2: Unknown key "zebra". The keys here are: '],
  ['crawl:\n  delay: 5', 'cluster.yaml:2: "crawl.delay" must be 0 or a time with its unit'],
  ['crawl:\n\n  order: wide', 'cluster.yaml:3: "crawl.order" must be "breadth" or "depth", not "wide".'],
  ['index: { shards: 0 }', 'cluster.yaml:1: "index.shards" must be a whole number from 1 to 256, not 0.'],
  [
    'domains:\n  - seed: https://a.example\n  - seed: b.example',
    'cluster.yaml:3: "domains[1].seed" must start with http',
  ],
  ['domains:\n  - delay: 1s', 'cluster.yaml:2: "domains[0].seed" is missing.'],
  [
    'crawl:\n  allowAddresses: [10.0.0.0/40]',
    'cluster.yaml:2: "crawl.allowAddresses[0]" must be an IP address or a range',
  ],
  [`nats:\n  password: \${NOPE}`, 'cluster.yaml:2: The environment variable NOPE is not set.'],
  ['crawl:\n\tdelay: 1s', 'cluster.yaml:2: This line is indented with a tab.'],
  ['log: warn\nlog: info', 'cluster.yaml:2: Map keys must be unique'],
  ['- a', 'cluster.yaml:1: The whole must be a map'],
])('%j is rejected with its line', (text, message) => expect(() => parseYaml(text)).toThrow(message));
