"use strict";(self.rspackChunkctx_magic=self.rspackChunkctx_magic||[]).push([[266],{18(t,e,r){var n=r(19),o=r.n(n),a=r(20),c=(r.n(a))()(o());c.push([t.id,`/* The kernel writes its buttons hidden, since they do nothing without the extension. */
.jp-Notebook button:is(.ctx-insert, .ctx-action) {
  display: inline-block !important;
  margin: 0 6px 4px 0;
  padding: 1px 8px;
  border: 1px solid var(--jp-border-color1);
  border-radius: 4px;
  background: var(--jp-layout-color0);
  color: var(--jp-ui-font-color1);
  font-size: var(--jp-ui-font-size1);
  cursor: pointer;
}

.jp-Notebook button:is(.ctx-insert, .ctx-action):hover {
  background: var(--jp-layout-color2);
}

.ctx-proposal {
  max-width: 936px;
  margin: 4px 0 8px;
  padding: 8px 12px;
  border: 1px solid var(--jp-border-color1);
  border-radius: 6px;
  color: var(--jp-content-font-color1);
}

.jp-OutputArea-output .ctx-proposal pre {
  margin: 6px 0;
  font-family: var(--jp-code-font-family);
  font-size: var(--jp-code-font-size);
  white-space: pre-wrap;
}

.ctx-plus {
  background: rgb(46 160 67 / 25%);
}

.ctx-minus {
  background: rgb(224 83 63 / 25%);
}

/* The prose of an agent cell wraps. */
.jp-CodeCell .cm-editor .cm-content[data-language='markdown'] {
  flex-shrink: 1;
  white-space: break-spaces;
  overflow-wrap: anywhere;
}

.ctx-export {
  min-width: 420px;
}

.ctx-export .jp-OutputPrompt,
.ctx-export .jp-OutputArea-promptOverlay {
  display: none;
}
`,""]),r.d(e,{},{A:c})},20(t){t.exports=function(t){var e=[];return e.toString=function(){return this.map(function(e){var r="",n=void 0!==e[5];return e[4]&&(r+="@supports (".concat(e[4],") {")),e[2]&&(r+="@media ".concat(e[2]," {")),n&&(r+="@layer".concat(e[5].length>0?" ".concat(e[5]):""," {")),r+=t(e),n&&(r+="}"),e[2]&&(r+="}"),e[4]&&(r+="}"),r}).join("")},e.i=function(t,r,n,o,a){"string"==typeof t&&(t=[[null,t,void 0]]);var c={};if(n)for(var i=0;i<this.length;i++){var s=this[i][0];null!=s&&(c[s]=!0)}for(var p=0;p<t.length;p++){var u=[].concat(t[p]);n&&c[u[0]]||(void 0!==a&&(void 0===u[5]||(u[1]="@layer".concat(u[5].length>0?" ".concat(u[5]):""," {").concat(u[1],"}")),u[5]=a),r&&(u[2]&&(u[1]="@media ".concat(u[2]," {").concat(u[1],"}")),u[2]=r),o&&(u[4]?(u[1]="@supports (".concat(u[4],") {").concat(u[1],"}"),u[4]=o):u[4]="".concat(o)),e.push(u))}},e}},19(t){t.exports=function(t){return t[1]}},11(t,e,r){r.r(e);var n=r(12),o=r.n(n),a=r(13),c=r.n(a),i=r(14),s=r.n(i),p=r(15),u=r.n(p),l=r(16),d=r.n(l),f=r(17),v=r.n(f),m=r(18),h={};h.styleTagTransform=v(),h.setAttributes=u(),h.insert=s().bind(null,"head"),h.domAPI=c(),h.insertStyleElement=d(),o()(m.A,h);let x=m.A&&m.A.locals?m.A.locals:void 0;r.d(e,{},{default:x})},12(t){var e=[];function r(t){for(var r=-1,n=0;n<e.length;n++)if(e[n].identifier===t){r=n;break}return r}function n(t,n){for(var o={},a=[],c=0;c<t.length;c++){var i=t[c],s=n.base?i[0]+n.base:i[0],p=o[s]||0,u="".concat(s," ").concat(p);o[s]=p+1;var l=r(u),d={css:i[1],media:i[2],sourceMap:i[3],supports:i[4],layer:i[5]};if(-1!==l)e[l].references++,e[l].updater(d);else{var f=function(t,e){var r=e.domAPI(e);return r.update(t),function(e){e?(e.css!==t.css||e.media!==t.media||e.sourceMap!==t.sourceMap||e.supports!==t.supports||e.layer!==t.layer)&&r.update(t=e):r.remove()}}(d,n);n.byIndex=c,e.splice(c,0,{identifier:u,updater:f,references:1})}a.push(u)}return a}t.exports=function(t,o){var a=n(t=t||[],o=o||{});return function(t){t=t||[];for(var c=0;c<a.length;c++){var i=r(a[c]);e[i].references--}for(var s=n(t,o),p=0;p<a.length;p++){var u=r(a[p]);0===e[u].references&&(e[u].updater(),e.splice(u,1))}a=s}}},14(t){var e={};t.exports=function(t,r){var n=function(t){if(void 0===e[t]){var r=document.querySelector(t);if(window.HTMLIFrameElement&&r instanceof window.HTMLIFrameElement)try{r=r.contentDocument.head}catch(t){r=null}e[t]=r}return e[t]}(t);if(!n)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");n.appendChild(r)}},16(t){t.exports=function(t){var e=document.createElement("style");return t.setAttributes(e,t.attributes),t.insert(e,t.options),e}},15(t,e,r){t.exports=function(t){var e=r.nc;e&&t.setAttribute("nonce",e)}},13(t){t.exports=function(t){if("u"<typeof document)return{update:function(){},remove:function(){}};var e=t.insertStyleElement(t);return{update:function(r){var n,o,a;n="",r.supports&&(n+="@supports (".concat(r.supports,") {")),r.media&&(n+="@media ".concat(r.media," {")),(o=void 0!==r.layer)&&(n+="@layer".concat(r.layer.length>0?" ".concat(r.layer):""," {")),n+=r.css,o&&(n+="}"),r.media&&(n+="}"),r.supports&&(n+="}"),(a=r.sourceMap)&&"u">typeof btoa&&(n+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(a))))," */")),t.styleTagTransform(n,e,t.options)},remove:function(){var t;null===(t=e).parentNode||t.parentNode.removeChild(t)}}}},17(t){t.exports=function(t,e){if(e.styleSheet)e.styleSheet.cssText=t;else{for(;e.firstChild;)e.removeChild(e.firstChild);e.appendChild(document.createTextNode(t))}}}}]);