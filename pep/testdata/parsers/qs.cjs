// Reads one request a line, and prints what qs and JSON.parse find, or null if one rejects it.
const qs = require('qs');
require('readline').createInterface({ input: process.stdin }).on('line', (line) => {
  const { query, type, body } = JSON.parse(line);
  const text = Buffer.from(body, 'base64').toString();
  try {
    const form = /urlencoded/i.test(type) ? qs.parse(text) : {};
    const json = text && /^[^;]*json/i.test(type) ? JSON.parse(text) : null;
    console.log(JSON.stringify({ query: qs.parse(query), form, json }));
  } catch {
    console.log('null');
  }
});
