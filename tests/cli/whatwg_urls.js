// Prints URLs, and before each a tab-separated "first" or "again": whether an earlier one is the
// same page by the WHATWG URL standard, once what the default rules ignore is taken away.
// Usage: node whatwg_urls.js COUNT SEED
'use strict';

const STARTS = [
    'http://', 'http://a', 'http://a/', 'http://a/?', 'http://a/x/', 'HTTPS://a', 'https://a/',
    'ftp://a', 'ws://u@a', 'file://', 'file:///', 'ipfs://', 'ipfs://a/',
];
const PIECES = [
    '/', '/', '/..', '/.', '.', '\\', '?', '&', '=', ';', '#', '!', '@', ':', ':80', ':443', ' ',
    '+', 'a', 'A', 'b', 'C:', '|', '0', '[', 'é', '%', '%2e', '%2F', '%5c', '%41', '%20', '%5B',
    '%C3%A9', 'utm_a', '&utm_a=', '&a=', '&b=',
];

let state = Number(process.argv[3]);

function randomBelow(bound) {
    state = (state * 48271) % 2147483647;
    return state % bound;
}

function randomText() {
    let text = STARTS[randomBelow(STARTS.length)];
    for (let count = randomBelow(6); count > 0; count--) {
        text += PIECES[randomBelow(PIECES.length)];
    }
    return text.trim();
}

function withoutNeedlessEscapes(text) {
    return text.replace(/%([0-9a-f]{2})/gi, (escape, digits) => {
        const character = String.fromCharCode(parseInt(digits, 16));
        return /[\w.~-]/.test(character) ? character : escape.toUpperCase();
    });
}

function countedParameters(url) {
    const named = url.search.slice(1).split('&').filter((text) => text !== '').map(
        (text) => [[...new URLSearchParams('&' + text).keys()][0], withoutNeedlessEscapes(text)]);
    return named.filter(([name]) => !/^utm_/i.test(name))
        .sort(([a], [b]) => (a > b) - (a < b));
}

function page(text) {
    let url;
    try {
        url = new URL(text);
    } catch {
        return null;
    }
    if (/\/\.\.?(\/|$)/.test(url.pathname)) {
        return null; // the standard leaves no dot segment, but Node 20 does after one like "/.a"
    }
    const route = /^#[/!]/.test(url.hash) ? url.hash : '';
    const escaped = [url.username, url.password, url.pathname, route].map(withoutNeedlessEscapes);
    return JSON.stringify([url.protocol, url.host, escaped, countedParameters(url)]);
}

const texts = new Set(Array.from({length: Number(process.argv[2])}, randomText));
const pages = new Set([null]);
const rows = [];
for (const text of texts) {
    const key = page(text);
    if (key !== null) {
        rows.push(`${pages.has(key) ? 'again' : 'first'}\t${text}`);
        pages.add(key);
    }
}
console.log(rows.join('\n'));
