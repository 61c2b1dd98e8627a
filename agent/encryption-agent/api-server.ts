import { existsSync, readFileSync } from 'node:fs';
import { checkServerIdentity } from 'node:tls';
import { Fault } from '../../api/fault.ts';
import { type Loaded, serverUrlPath } from '../../api/wire/encryption.ts';
import { linesOf, networkCause, send } from '../../platform/http/client.ts';
import type { Access } from '../../platform/kube/access.ts';

const USUAL_URL = 'https://127.0.0.1:6443';
/** Every API server's certificate has this name, and few have the loopback address. */
const SERVICE_NAME = 'kubernetes.default.svc';
const CONTROLLER = 'apiserver_encryption_config_controller';
const OPERATIONS = 'apiserver_storage_transformation_operations_total';
const WANTED = [CONTROLLER, OPERATIONS, 'kubernetes_build_info'];

const labelIn = (line: string | undefined, name: string): string | undefined =>
  new RegExp(`[{,]${name}="([^"]*)"`).exec(line ?? '')?.[1];

/** From the lines of an API server's metrics. */
export function loadedIn(lines: string[]): Loaded {
  const series = (name: string): string[] => lines.filter((line) => line.startsWith(`${name}{`));
  const [info] = series(`${CONTROLLER}_last_config_info`);
  const lastReload = (status: string): number => {
    const line = series(`${CONTROLLER}_automatic_reload_last_timestamp_seconds`).find(
      (each) => labelIn(each, 'status') === status,
    );
    return Number(line?.split(' ').at(-1) ?? 0);
  };
  // A distribution's minor version can be "34+".
  const minor = Number.parseInt(labelIn(series('kubernetes_build_info')[0], 'minor') ?? '');
  return {
    provable: info !== undefined || minor >= 34,
    encrypts: series(OPERATIONS).some((line) => labelIn(line, 'transformer_prefix')?.startsWith('k8s:enc:')),
    id: labelIn(info, 'apiserver_id_hash'),
    hash: labelIn(info, 'hash'),
    reloadFailed: lastReload('failure') > lastReload('success'),
  };
}

function urlIn(dir: string): URL {
  const path = serverUrlPath(dir);
  const text = existsSync(path) ? readFileSync(path, 'utf8').trim() : USUAL_URL;
  if (text.startsWith('https://') && URL.canParse(text)) return new URL('/metrics', text);
  throw new Fault('ConfigurationRefused', `its file ${path} does not hold an https:// address; repair or delete it`);
}

/** Asks this node's own API server. Through the cluster's Service, any of them could answer. */
export async function askServer(access: Access, dir: string): Promise<Loaded | Fault> {
  let url: URL | undefined;
  try {
    url = urlIn(dir);
    const response = await send(url, {
      ...(await access.optionsWith({})),
      // The client's own agent would keep a connection, and has its own idea of whom to trust.
      agent: false,
      checkServerIdentity: (host, certificate) =>
        checkServerIdentity(SERVICE_NAME, certificate) && checkServerIdentity(host, certificate),
      signal: AbortSignal.timeout(15_000),
    });
    const lines: string[] = [];
    for await (const line of linesOf(response)) if (WANTED.some((name) => line.startsWith(name))) lines.push(line);
    if (response.statusCode === 200) return loadedIn(lines);
    return new Fault('APIServerSilent', `its API server answers ${url.href} with ${response.statusCode}`);
  } catch (error) {
    if (error instanceof Fault) return error;
    return new Fault('APIServerSilent', `its API server does not answer at ${url?.origin}: ${networkCause(error)}`);
  }
}
