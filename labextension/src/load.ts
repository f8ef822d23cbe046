/** Loading the magic in a kernel that has not run the notebook's own `%load_ext` cell yet. */

import { NotebookPanel } from '@jupyterlab/notebook';

const SETTING = /^%config\s+AgentSettings\.\w+\s*=.*$/gm;

/**
 * Queue the request, which does nothing if the magic is loaded. The notebook's settings come
 * first, so that one that fails cannot leave the agent running with the default model.
 */
export async function loadMagic(panel: NotebookPanel): Promise<void> {
  await panel.sessionContext.ready;
  const settings = [...panel.model!.cells]
    .filter(cell => cell.type === 'code')
    .flatMap(cell => cell.sharedModel.getSource().match(SETTING) ?? []);
  const code = [
    'if "ctx_magic" not in get_ipython().extension_manager.loaded:',
    ...[...settings, '%load_ext ctx_magic'].map(line => `    ${line}`)
  ].join('\n');
  panel.sessionContext.session?.kernel?.requestExecute({
    code,
    silent: true,
    stop_on_error: false
  });
}
