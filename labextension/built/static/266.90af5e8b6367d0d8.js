"use strict";(self.rspackChunkctx_magic=self.rspackChunkctx_magic||[]).push([[266],{18(t,e,r){var o=r(19),n=r.n(o),a=r(20),i=(r.n(a))()(n());i.push([t.id,`/* The kernel writes its buttons hidden, since they do nothing without the extension. */
.jp-Notebook button:is(.ctx-insert, .ctx-edit, .ctx-turn, .ctx-action) {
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

.jp-Notebook button:is(.ctx-insert, .ctx-edit, .ctx-turn, .ctx-action):hover {
  background: var(--jp-layout-color2);
}

.ctx-step-editor textarea {
  box-sizing: border-box;
  width: 100%;
  padding: 4px 8px;
  border: 1px solid var(--jp-border-color1);
  background: var(--jp-layout-color0);
  color: var(--jp-content-font-color1);
  font-family: var(--jp-code-font-family);
  font-size: var(--jp-code-font-size);
}

/* While a step is edited, the box takes the place of its code and buttons. */
.jp-Notebook .ctx-step-editor ~ :is(.ctx-code, button.ctx-insert, button.ctx-edit) {
  display: none !important;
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
`,""]),r.d(e,{},{A:i})},20(t){t.exports=function(t){var e=[];return e.toString=function(){return this.map(function(e){var r="",o=void 0!==e[5];return e[4]&&(r+="@supports (".concat(e[4],") {")),e[2]&&(r+="@media ".concat(e[2]," {")),o&&(r+="@layer".concat(e[5].length>0?" ".concat(e[5]):""," {")),r+=t(e),o&&(r+="}"),e[2]&&(r+="}"),e[4]&&(r+="}"),r}).join("")},e.i=function(t,r,o,n,a){"string"==typeof t&&(t=[[null,t,void 0]]);var i={};if(o)for(var c=0;c<this.length;c++){var s=this[c][0];null!=s&&(i[s]=!0)}for(var p=0;p<t.length;p++){var u=[].concat(t[p]);o&&i[u[0]]||(void 0!==a&&(void 0===u[5]||(u[1]="@layer".concat(u[5].length>0?" ".concat(u[5]):""," {").concat(u[1],"}")),u[5]=a),r&&(u[2]&&(u[1]="@media ".concat(u[2]," {").concat(u[1],"}")),u[2]=r),n&&(u[4]?(u[1]="@supports (".concat(u[4],") {").concat(u[1],"}"),u[4]=n):u[4]="".concat(n)),e.push(u))}},e}},19(t){t.exports=function(t){return t[1]}},11(t,e,r){r.r(e);var o=r(12),n=r.n(o),a=r(13),i=r.n(a),c=r(14),s=r.n(c),p=r(15),u=r.n(p),d=r(16),l=r.n(d),f=r(17),x=r.n(f),v=r(18),m={};m.styleTagTransform=x(),m.setAttributes=u(),m.insert=s().bind(null,"head"),m.domAPI=i(),m.insertStyleElement=l(),n()(v.A,m);let h=v.A&&v.A.locals?v.A.locals:void 0;r.d(e,{},{default:h})},12(t){var e=[];function r(t){for(var r=-1,o=0;o<e.length;o++)if(e[o].identifier===t){r=o;break}return r}function o(t,o){for(var n={},a=[],i=0;i<t.length;i++){var c=t[i],s=o.base?c[0]+o.base:c[0],p=n[s]||0,u="".concat(s," ").concat(p);n[s]=p+1;var d=r(u),l={css:c[1],media:c[2],sourceMap:c[3],supports:c[4],layer:c[5]};if(-1!==d)e[d].references++,e[d].updater(l);else{var f=function(t,e){var r=e.domAPI(e);return r.update(t),function(e){e?(e.css!==t.css||e.media!==t.media||e.sourceMap!==t.sourceMap||e.supports!==t.supports||e.layer!==t.layer)&&r.update(t=e):r.remove()}}(l,o);o.byIndex=i,e.splice(i,0,{identifier:u,updater:f,references:1})}a.push(u)}return a}t.exports=function(t,n){var a=o(t=t||[],n=n||{});return function(t){t=t||[];for(var i=0;i<a.length;i++){var c=r(a[i]);e[c].references--}for(var s=o(t,n),p=0;p<a.length;p++){var u=r(a[p]);0===e[u].references&&(e[u].updater(),e.splice(u,1))}a=s}}},14(t){var e={};t.exports=function(t,r){var o=function(t){if(void 0===e[t]){var r=document.querySelector(t);if(window.HTMLIFrameElement&&r instanceof window.HTMLIFrameElement)try{r=r.contentDocument.head}catch(t){r=null}e[t]=r}return e[t]}(t);if(!o)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");o.appendChild(r)}},16(t){t.exports=function(t){var e=document.createElement("style");return t.setAttributes(e,t.attributes),t.insert(e,t.options),e}},15(t,e,r){t.exports=function(t){var e=r.nc;e&&t.setAttribute("nonce",e)}},13(t){t.exports=function(t){if("u"<typeof document)return{update:function(){},remove:function(){}};var e=t.insertStyleElement(t);return{update:function(r){var o,n,a;o="",r.supports&&(o+="@supports (".concat(r.supports,") {")),r.media&&(o+="@media ".concat(r.media," {")),(n=void 0!==r.layer)&&(o+="@layer".concat(r.layer.length>0?" ".concat(r.layer):""," {")),o+=r.css,n&&(o+="}"),r.media&&(o+="}"),r.supports&&(o+="}"),(a=r.sourceMap)&&"u">typeof btoa&&(o+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(a))))," */")),t.styleTagTransform(o,e,t.options)},remove:function(){var t;null===(t=e).parentNode||t.parentNode.removeChild(t)}}}},17(t){t.exports=function(t,e){if(e.styleSheet)e.styleSheet.cssText=t;else{for(;e.firstChild;)e.removeChild(e.firstChild);e.appendChild(document.createTextNode(t))}}}}]);