// Reads one request a line, and prints the names and values that qs finds, as Express uses it.
const qs = require('qs');
require('readline').createInterface({ input: process.stdin }).on('line', (line) => {
  const r = JSON.parse(line);
  const isForm = /^application\/x-www-form-urlencoded\s*(;|$)/i.test(r.type);
  const found = [r.query, isForm ? Buffer.from(r.body, 'base64').toString() : ''].flatMap((text) => Object.entries(qs.parse(text)));
  console.log(JSON.stringify(found.flatMap(([k, vs]) => [vs].flat().map((v) => [k, typeof v === 'string' ? v : '(not text)']))));
});
