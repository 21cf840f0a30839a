<?xml version="1.0" encoding="utf-8" ?>
<Report>
<LinkSummary>
  <LinkCount>1</LinkCount>
  <Link>
    <Rate>100g</Rate>
    <Cable><CableLength>1m</CableLength><CableLabel>A17</CableLabel></Cable>
    <Port><PortNum>1</PortNum><NodeType>FI</NodeType><NodeDesc>r&amp;d &lt;1&gt; hfi1_0</NodeDesc></Port>
    <Port><NodeGUID></NodeGUID><PortNum>07</PortNum><NodeType>SW</NodeType><NodeDesc>edge1</NodeDesc></Port>
  </Link>
</LinkSummary>
</Report>
