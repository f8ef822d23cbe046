/** `%agent export`, from the File menu. */

import { Dialog, InputDialog, showDialog } from '@jupyterlab/apputils';
import { NotebookPanel } from '@jupyterlab/notebook';
import { OutputArea, OutputAreaModel } from '@jupyterlab/outputarea';

import { loadMagic } from './load';
import { BELOW_ALL } from './page';

const TITLE = 'Export Agent Runs';

export async function exportRuns(panel: NotebookPanel): Promise<void> {
  const { value: path } = await InputDialog.getText({
    title: TITLE,
    label: 'A plain notebook (.ipynb), or one with its input files (.zip)',
    text: `${panel.title.label.replace(/\.ipynb$/, '')}-export.ipynb`,
    okLabel: 'Export'
  });
  if (!path?.trim()) {
    return;
  }
  const report = new OutputArea({
    model: new OutputAreaModel({ trusted: true }),
    rendermime: panel.content.rendermime
  });
  report.addClass('ctx-export');
  await panel.context.save();
  await loadMagic(panel);
  // The path is a string literal and never part of a line of code.
  const code = `get_ipython().run_line_magic("agent", ${JSON.stringify(`export ${path.trim()}`)})`;
  const kernel = panel.sessionContext.session!.kernel!;
  const request = { code, store_history: false, stop_on_error: false };
  report.future = kernel.requestExecute(request, true, { cellId: BELOW_ALL });
  await showDialog({ title: TITLE, body: report, buttons: [Dialog.okButton({ label: 'Close' })] });
}
