// HTTPS_PROXY, HTTP_PROXY and NO_PROXY, as Go reads them. curl and Node.js's libraries know no ranges of addresses.
import { BlockList, isIP } from 'node:net';

function isInRange(address: string, range: string): boolean {
  const [base = '', bits] = range.split('/');
  const family = isIP(base) === 4 ? 'ipv4' : 'ipv6';
  const most = family === 'ipv4' ? 32 : 128;
  if (!isIP(base) || isIP(base) !== isIP(address) || !(Number(bits ?? most) <= most)) return false;
  const list = new BlockList();
  list.addSubnet(base, Number(bits ?? most), family);
  return list.check(address, family);
}

function isExempt(host: string, port: string, entry: string): boolean {
  if (entry === '*' || isInRange(host, entry)) return true;
  const [, name = '', ownPort = port] = /^\[?(.*?)\]?(?::(\d+))?$/.exec(entry) ?? [];
  if (ownPort !== port || !name) return false;
  if (isIP(host)) return isInRange(host, name);
  const domain = name.replace(/^\*\./, '.');
  return domain.startsWith('.') ? host.endsWith(domain) : `.${host}`.endsWith(`.${domain}`);
}

export function proxyFor({ protocol, hostname, port }: URL, env: NodeJS.ProcessEnv): string | undefined {
  const variable = (name: string): string => env[name] || env[name.toLowerCase()] || '';
  const isSecure = protocol === 'https:';
  const proxy = variable(isSecure ? 'HTTPS_PROXY' : 'HTTP_PROXY');
  const host = hostname.replaceAll(/[[\]]/g, '');
  const entries = ['127.0.0.0/8', '::1', ...variable('NO_PROXY').toLowerCase().split(',')];
  const isDirect = entries.some((entry) => isExempt(host, port || (isSecure ? '443' : '80'), entry.trim()));
  if (!proxy || host === 'localhost' || isDirect) return undefined;
  return proxy.includes('://') ? proxy : `http://${proxy}`;
}
